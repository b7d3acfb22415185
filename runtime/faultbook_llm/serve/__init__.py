"""The OpenAI-compatible HTTP server, and its Ray Serve deployment in `serve.ray`."""

__all__: list[str] = []
