"""Translates a PTX kernel to a C function that runs one thread (see engine/kernel.h)."""
