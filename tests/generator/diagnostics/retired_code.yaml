package: demo
retired_codes: [E1]
errors:
  Gone: {code: E1, message: gone}
