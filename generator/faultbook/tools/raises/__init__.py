"""Inferring which errors may leave each function, without running it."""
