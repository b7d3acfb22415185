"""The native half of the simulator: memory, the thread scheduler and the checks."""
