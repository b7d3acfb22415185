package: demo
errors:
  Gone: {message: gone, transparent: true, source: OSError}
