"""`faultbook-llm serve`."""

import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from .._extras import needs_extra
from . import options, terminal
from .sizes import parse_size

_KEY_VARIABLE = "FAULTBOOK_API_KEY"


def serve(
    model: options.ModelName,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")
    ] = 8000,
    device: options.DeviceSpec = "auto",
    name: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The model's id. Default: the hub or folder name."),
    ] = None,
    api_key: Annotated[
        str | None,
        typer.Option(
            metavar="KEY", help=f"A key that clients must send. Default: ${_KEY_VARIABLE}."
        ),
    ] = None,
    max_body: Annotated[str, typer.Option(metavar="SIZE", help="The largest request.")] = "16MiB",
    max_queue: Annotated[
        int, typer.Option(metavar="N", help="The most sequences running or waiting.")
    ] = 256,
    step_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Replace a worker stuck for this long. Default: 300."),
    ] = None,
    threads: options.Threads = None,
    max_context: options.MaxContext = None,
    kv_memory: options.KvMemory = None,
) -> None:
    """Serve the OpenAI API over HTTP."""
    with needs_extra("serve"):
        from ..serve import listening
        from ..serve.service import Service
        from ..serve.settings import Settings, public_name

    key = os.environ.get(_KEY_VARIABLE) if api_key is None else api_key
    limit = parse_size(max_body, "--max-body") or 0
    settings = Settings(name or public_name(model), key, limit, max_queue)
    # Uvicorn raises the signal again once it has stopped, and the worker must still be reaped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        listening.bind(host, port) as listener,
        options.loaded(
            model,
            device,
            threads,
            max_context,
            kv_memory,
            supervised=True,
            step_timeout=step_timeout,
        ) as llm,
    ):
        if key is None and not listening.is_local(listener):
            warnings.warn("anyone who reaches this address can use it; see --api-key", stacklevel=1)
        terminal.say(f"serving {settings.name} at {listening.listen(listener)}/v1")
        listening.run(Service(llm, settings), listener)
