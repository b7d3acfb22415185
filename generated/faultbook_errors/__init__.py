"""Errors of the Faultbook runtime."""
