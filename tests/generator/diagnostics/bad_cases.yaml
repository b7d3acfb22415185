package: demo
output: {layout: module, helpers: [fastapi]}
errors:
  Bad:
    number: 1
    message: "bad: {reason}"
    fields: {reason: str}
    cases:
      lower: a
      Silent: {doc: It says nothing.}
      Wrong: "it has {cuont}"
      Stray: "it has a {"
      Again: {message: a, number: 1, fields: {parts: "list[int]"}}
  Free:
    freeform: true
    fields: {case: int}
    cases: {One: a}
