"""Writes a dense checkpoint again with its matrices packed, and measures what that costs."""
