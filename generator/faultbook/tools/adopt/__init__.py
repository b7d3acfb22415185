"""Drafting a catalog from a module of hand-written exception classes."""
