package: demo
errors:
  Gone:
    message: "no {nmae} here"
    help: "ask {class_}"
    fields: {name: str, class: str}
