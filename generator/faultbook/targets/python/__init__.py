"""The exception classes, and the helpers that they use."""
