errors:
  Gone: {message: gone}
