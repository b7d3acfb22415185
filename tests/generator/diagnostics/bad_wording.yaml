package: demo
errors:
  A:
    message: "{name:and} {name:# a|# b} {count:a|b|c} {count:or}"
    detail: "{shard} {token} {source}"
    guide: missing.md
    source: OSError
    fields:
      name: str
      count: int
      shard: {type: str, internal: true}
      token: {type: str, sensitive: true}
