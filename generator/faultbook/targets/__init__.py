"""The built-in targets. Each is a manifest and its templates, as a user's own target is.

A target's `facts.py` works out what its templates need beyond `errors.json`, and its `filters.py`
quotes values for its language. Neither writes a line of the output.
"""
