"""What the catalog as a whole declares."""

from __future__ import annotations

import sys

from . import _WITH_C, _WITH_FEATURES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


class _Registry:
    """Filled in by the module that holds the classes, once they are defined."""

    module = ""
    root = ""
    url = ""
    skip_frames: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    pages: Mapping[str, str] = {}
    codes: Mapping[str, str] = {}
    renamed: Mapping[str, str] = {}
    deferred: Mapping[str, str] = {}
    if _WITH_C:
        records: Mapping[int, tuple[Any, ...]] = {}

    def find(self, name: str) -> Any:
        """Return what the package calls `name`, or None. May import a feature."""
        name = self.renamed.get(name, name)
        if _WITH_FEATURES:
            if name in self.deferred:
                from importlib import import_module

                return getattr(import_module(self.deferred[name], self.module), name)
        return vars(sys.modules[self.module]).get(name)


_registry = _Registry()


def _owns(module: str) -> bool:
    return module == _registry.module or module.startswith(_registry.module + "._")


def _attribute(name: str) -> Any:
    """Serve the package's `__getattr__`: former names and deferred classes."""
    if name in _registry.renamed:
        import warnings

        text = f"{_registry.module}.{name} is now called {_registry.renamed[name]}"
        warnings.warn(text, DeprecationWarning, stacklevel=3)
    elif name not in _registry.deferred:
        text = f"module {_registry.module!r} has no attribute {name!r}"
        raise AttributeError(text)
    return _registry.find(name)
