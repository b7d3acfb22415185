"""Reads PTX, as text or out of a CUBIN."""
