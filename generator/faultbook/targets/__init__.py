"""The built-in targets. Each is a manifest and its templates, as a user's own target is.

All read the description, and nothing else of the catalog. Python, Markdown and pytest also have a
`facts.py`, which works out from it what their templates need.
"""
