package: demo
errors:
  Gone: {message: gone, and for good}
