features:
  mail:
    doc: Install the `mail` extra.
    requires: [smtplib]
errors:
  Undeliverable:
    feature: mail
    message: the mail was refused
    bases: [smtplib.SMTPException]
