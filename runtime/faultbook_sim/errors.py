"""The simulator's exceptions."""


class SimulatorError(RuntimeError):
    """The simulator cannot start, or cannot do what was asked of it."""


class Unsupported(SimulatorError):
    """The program uses something that a GPU has and the simulator lacks."""


class InvalidPtx(SimulatorError):
    """The text is not PTX."""
