package: demo
types:
  Tree: {fields: {branches: "list[Branch]"}}
  Branch: {fields: {tree: Tree | None}}
errors:
  A: {message: m, fields: {tree: Tree}}
