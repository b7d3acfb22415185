"""Runs an engine in a worker process, and replaces that process when it fails."""
