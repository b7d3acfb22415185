"""Getting at an error that callers meet only inside another."""

from contextlib import contextmanager

from faultbook_errors import FaultbookError


@contextmanager
def its_source():
    try:
        yield
    except FaultbookError as error:
        raise error.source from None
