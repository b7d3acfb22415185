errors:
  LoginFailed:
    message: "{user} cannot log in after {tries} tries"
    fields:
      user: str
      password: {type: str, sensitive: true}
      tries: {type: int | None, default: null, if_none: several, doc: Attempts so far.}
      realm: {type: 'Literal["local", "remote"]', default: local, keyword_only: true}
