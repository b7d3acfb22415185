package: demo
errors:
  Gone: {code: E1, message: gone}
  Lost: {code: E1, message: lost}
