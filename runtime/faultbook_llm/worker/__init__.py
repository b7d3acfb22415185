"""Starts an engine, in this process or in a worker process that is replaced when it fails."""
