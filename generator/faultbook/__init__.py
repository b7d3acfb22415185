"""Faultbook compiles a catalog of errors into classes, a reference and tests."""
