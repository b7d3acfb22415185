package: demo
errors:
  Gone:
    message: "{name:,} {size:d} {path:>20} {count!r:d} {either:.2f}"
    fields: {name: str, size: float, path: Path, count: int, either: int | str}
