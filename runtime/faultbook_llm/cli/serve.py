"""`faultbook-llm serve`."""

import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from .._extras import needs_extra
from . import options, streams, terminal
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
    max_sequences: options.MaxSequences = None,
    generation_config: Annotated[
        str,
        typer.Option(metavar="none|auto", help="auto takes the checkpoint's sampling defaults."),
    ] = "none",
    max_uploads: Annotated[
        str, typer.Option(metavar="SIZE", help="Memory for all requests that are arriving.")
    ] = "128MiB",
    max_buffer: Annotated[
        str, typer.Option(metavar="SIZE", help="Memory for prompts, pictures and unsent answers.")
    ] = "512MiB",
    max_connections: Annotated[
        int | None, typer.Option(metavar="N", help="Default: 4 times --max-queue, at least 1024.")
    ] = None,
    client_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Drop a client that is stalled for this long.")
    ] = 30,
    shutdown_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time for answers to end after SIGTERM.")
    ] = 5,
    cors_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A web origin that may call it, or *. Repeatable."),
    ] = None,
    draft: options.Draft = None,
) -> None:
    """Serve the OpenAI API over HTTP."""
    with needs_extra("serve"):
        from ..serve import listening
        from ..serve.prepare import differing_defaults
        from ..serve.service import Service
        from ..serve.settings import Settings, public_name

    streams.log_may_be_lost = True
    key = os.environ.get(_KEY_VARIABLE) if api_key is None else api_key
    settings = Settings(
        name or public_name(model),
        key,
        max_body=parse_size(max_body, "--max-body") or 0,
        max_queue=max_queue,
        max_uploads=parse_size(max_uploads, "--max-uploads") or 0,
        max_buffer=parse_size(max_buffer, "--max-buffer") or 0,
        max_connections=max_connections,
        client_timeout=client_timeout,
        shutdown_timeout=shutdown_timeout,
        generation_config=generation_config,
        cors_origins=tuple(cors_origin or ()),
    )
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
            max_sequences,
            supervised=True,
            step_timeout=step_timeout,
            draft=draft,
        ) as llm,
    ):
        if key is None and not listening.is_local(listener):
            warnings.warn("anyone who reaches this address can use it; see --api-key", stacklevel=1)
        service = Service(llm, settings)
        if generation_config == "none" and (theirs := differing_defaults(llm)):
            terminal.say(f"the checkpoint asks for {theirs}; --generation-config auto applies that")
        terminal.say(f"serving {settings.name} at {listening.listen(listener)}/v1")
        listening.run(service, listener)
