package: demo
errors:
  Gone:
    message: gone
  Gone:
    message: lost
