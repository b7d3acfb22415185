"""Refuses an argument of the wrong type before it can fail deep inside a call."""

from faultbook_errors import WrongArgumentType


def check_type(name: str, value: object, *kinds: type) -> None:
    """The error names the first of the kinds."""
    if not isinstance(value, kinds):
        raise WrongArgumentType(name, kinds[0].__name__, type(value).__name__)
