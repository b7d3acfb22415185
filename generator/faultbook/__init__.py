"""Compile an error catalog into exception classes, a reference and tests.

The `faultbook` command is the public interface; the modules here are private. `generate`, in
`commands.py`, calls these stages in turn:

    catalog/load.py  YAML -> a checked model
    describe.py      the model -> the description, which is plain data
    render.py        the description and the templates of `targets/` -> the text of each file
    output.py        those texts -> the files that changed
"""

__all__ = ["__version__"]

__version__ = "0.3.0"
