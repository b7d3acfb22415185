"""The behaviour behind generated classes. These files are copied into each generated package.

They may also be joined into one module with the classes, which sets three rules. Top-level names
are private unless the generated package exports them. Builtin exceptions are spelt `builtins.X`,
because a catalog may declare its own `TypeError`. Slow modules are imported where they are used.
"""

from faultbook.support._fault import _Fault

# A generated package defines this as its own topmost classes.
_AnyError = _Fault
