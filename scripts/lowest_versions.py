"""Prints pip constraints that hold the package and the named extras at their lowest versions."""

import re
import sys
import tomllib
from pathlib import Path

FLOOR = re.compile(r"([\w-]+)(?:\[.*\])?>=([\d.]+)")


def main() -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in sys.argv[1:])
    for requirements in (project["dependencies"], *extras):
        for floor in filter(None, map(FLOOR.match, requirements)):
            print(f"{floor[1]}=={floor[2]}")


if __name__ == "__main__":
    main()
