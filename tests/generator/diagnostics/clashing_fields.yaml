package: demo
categories:
  Base:
    fields: {size: int}
errors:
  Gone:
    category: Base
    message: gone
    location: true
    fields: {size: str, class: str, class_: str, location: str}
