"""The HTTP server, and its Ray Serve deployment in `serve.ray`.

Each module of `protocols` reads a request into a `Task`, and writes that task's results. The rest
is the core, which knows no protocol's fields.
"""

__all__: list[str] = []
