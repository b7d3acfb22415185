package: demo
errors:
  A:
    message: {name}
    fields: {name: str}
  B:
    message: CUDA error: {name}
    fields: {name: str}
  C:
    message: {nmae} is gone
    fields: {name: str}
  D:
    message: expert #3 is missing
    help: `pip` can mend it
