"""Compile an error catalog into exception classes, a reference and tests.

The `faultbook` command is the public interface; the modules here are private.
"""

__all__ = ["__version__"]

__version__ = "0.2.0"
