package: demo
errors:
  not-found: {message: m}
  class: {message: m}
  from_dict: {message: m}
  Error: {message: m}
  Gone: {message: m, fields: {_x: int}}
  Größe: {message: m}
