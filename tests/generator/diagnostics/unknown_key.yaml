package: demo
errors:
  Gone:
    mesage: gone
