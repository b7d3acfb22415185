package: demo
errors:
  Gone:
    doc: It is gone.
    message: gone
