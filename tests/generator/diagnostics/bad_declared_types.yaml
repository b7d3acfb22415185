package: demo
types:
  state: {enum: [a]}
  Twice: {enum: [open, Open]}
  Both: {enum: [a], fields: {x: int}}
  Spot:
    message: "{z}"
    fields: {x: {type: int, header: X-Spot}, kind: {type: Twice, default: shut}}
errors:
  A:
    message: m
    fields: {keys: "dict[Spot, int]", spot: {type: Spot, header: X-Spot}, other: Spto}
    example: {spot: {y: 1}}
