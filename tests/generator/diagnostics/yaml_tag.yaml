package: demo
errors:
  Gone:
    message: !!python/name:os.system gone
