FILTERS: dict[str, object] = {}
