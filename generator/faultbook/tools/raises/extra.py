"""Whether the packages that the inference needs are installed."""

from importlib.metadata import PackageNotFoundError, version

from faultbook.diagnostics import FaultbookFailure


def is_installed() -> bool:
    try:
        version("docstring-parser")
        major, minor = map(int, version("mypy").split(".")[:2])
    except PackageNotFoundError:
        return False
    # mypy's build is no stable interface, and a project may have any mypy for its own use.
    return major == 2 and minor >= 5


def require(what: str) -> None:
    if not is_installed():
        raise FaultbookFailure(f"{what} needs an extra: pip install 'faultbook[raises]'")
