package: demo
features:
  mail:
errors:
  Gone: {message: m, feature: mial}
