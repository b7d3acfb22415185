package: demo
output: {targets: {opneapi: api, ./absent: a, markdown: ../docs}}
errors:
  Base:
    message: "{text}"
    attributes: {code: 1, text: a}
    args: [txet]
    fields:
      text: str
      pin: {type: str, sensitive: true, header: X-Pin}
      wait: {type: int, default: 0, header: Retry After}
      rest: {type: int, extra: true, keyword_only: true}
  Dropped: {parents: Base, drop: [text, size]}
  Fixed: {parents: Base, fix: {wait: soon, text: "{nothing}"}}
  Ordered: {parents: Base, order: [wait, text]}
