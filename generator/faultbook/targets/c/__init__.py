"""A header with which C, C++ and CUDA code reports errors."""
