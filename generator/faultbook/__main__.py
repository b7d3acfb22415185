from faultbook.cli import main

main()
