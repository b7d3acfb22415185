features:
  mail:
    doc: Sending receipts.
    requires: smtplib

errors:
  Undeliverable:
    code: M001
    feature: mail
    message: "cannot mail {address} at {location}"
    fields: {address: str}
    location: true
    bases: smtplib.SMTPException
  Bounced:
    parents: Undeliverable
  MailFailed:
    feature: mail
    transparent: true
    source: {type: smtplib.SMTPServerDisconnected, convert: true}
    fields:
      message: {type: email.message.Message | None, default: null}
