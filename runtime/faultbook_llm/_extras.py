"""Turns a missing optional dependency into an error that says how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from faultbook_errors import MissingExtra

from ._libcuda import installed_driver


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """`cuda` stands for whichever CUDA extra suits the driver."""
    try:
        yield
    except ModuleNotFoundError as error:
        if extra == "cuda":
            extra = "cuda12" if (installed_driver() or (13, 0)) < (13, 0) else "cuda13"
        raise MissingExtra(extra, error.name or "a package") from error
