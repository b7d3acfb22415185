"""The behaviour behind generated classes. A package gets the definitions that it uses.

They may be joined into one module with the classes, so top-level names are private unless the
package exports them, and slow modules are imported where they are used. What the helpers keep on
an error is spelt `__fault_x__`, which no field or subclass collides with. They read inherited
settings with `getattr`, since a default here would hide the value that another package's class has.

The classes that add to `_Fault` are folded into it. So one of them calls another's method as
`_Fault.__str__(self)`, and keeps `super()` for Python's own.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faultbook.targets.python.helpers._fault import _Fault

    # A generated package defines this as its own topmost classes.
    _AnyError = _Fault

# A block under `if _WITH_X:` is copied only into a package that has a use for it. Another
# package's errors may pass through these helpers, so no such block may be what keeps them private.
_WITH_ARGS = _WITH_C = _WITH_CASES = _WITH_DEFAULTS = _WITH_DETAIL = _WITH_DURATIONS = True
_WITH_EXTRA = _WITH_FEATURES = _WITH_IF_NONE = _WITH_LOCATIONS = _WITH_MODELS = _WITH_NOTES = True
_WITH_OS_ERRORS = _WITH_STATUSES = _WITH_TIMES = _WITH_TYPES = _WITH_WIRE = _WITH_WORDING = True
