"""The stand-in for libcuda.so.1. The entry points themselves are in `api`."""
