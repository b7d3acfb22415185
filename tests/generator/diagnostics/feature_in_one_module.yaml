package: demo
output: {layout: module}
features:
  mail:
errors:
  Gone: {message: m, feature: mail, bases: smtplib.SMTPException}
