"""The CPU as a device: C kernels, built by the system compiler, on a pool of threads."""
