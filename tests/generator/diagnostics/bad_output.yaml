package: demo
url: example.org
output: {code: /usr/lib, docs: ../docs, layout: modul}
