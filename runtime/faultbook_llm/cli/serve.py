"""`faultbook-llm serve`."""

import logging
import os
import signal
import sys
from typing import Annotated

import typer

from faultbook_errors import InvalidSetting

from .._extras import needs_extra
from . import options, streams, terminal
from .sizes import parse_size

_KEY_VARIABLE = "FAULTBOOK_API_KEY"


def serve(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="Folders, GGUF files or Hugging Face names."),
    ],
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")
    ] = 8000,
    device: options.DeviceSpec = "auto",
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Each model's id. Default: the hub or folder name."),
    ] = None,
    api_key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help=f"A key that clients send. Repeatable. Default: ${_KEY_VARIABLE}."
        ),
    ] = None,
    no_api_key: Annotated[
        bool, typer.Option("--no-api-key", help="Listen beyond loopback although there is no key.")
    ] = False,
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
        typer.Option(metavar="auto|none", help="none ignores the checkpoint's sampling defaults."),
    ] = "auto",
    max_uploads: Annotated[
        str, typer.Option(metavar="SIZE", help="Memory for all requests that are arriving.")
    ] = "128MiB",
    max_buffer: Annotated[
        str, typer.Option(metavar="SIZE", help="Memory for prompts, pictures and unsent answers.")
    ] = "512MiB",
    max_store: Annotated[
        str, typer.Option(metavar="SIZE", help="Memory for each key's stored responses.")
    ] = "64MiB",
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
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name it is reached by with no key, or *. Repeatable."),
    ] = None,
    draft: options.Draft = "auto",
) -> None:
    """Serve OpenAI's and Anthropic's APIs over HTTP."""
    with needs_extra("serve"):
        from ..api.loading import load_together
        from ..models.memory import Budget
        from ..serve import listening, log
        from ..serve.service import Service
        from ..serve.settings import Settings, names_of

    streams.log_may_be_lost = True
    variable = os.environ.get(_KEY_VARIABLE)
    names = names_of(models, name or [])
    settings = Settings(
        api_keys=tuple(api_key or ([] if variable is None else [variable])),
        no_api_key=no_api_key,
        max_body=parse_size(max_body, "--max-body") or 0,
        max_queue=max_queue,
        max_uploads=parse_size(max_uploads, "--max-uploads") or 0,
        max_buffer=parse_size(max_buffer, "--max-buffer") or 0,
        max_store=parse_size(max_store, "--max-store") or 0,
        max_connections=max_connections,
        client_timeout=client_timeout,
        shutdown_timeout=shutdown_timeout,
        generation_config=generation_config,
        cors_origins=tuple(cors_origin or ()),
        allowed_hosts=(host, *(allow_host or ())),
    )
    budget = Budget(max_context, parse_size(kv_memory), max_sequences)
    # Uvicorn raises the signal again once it has stopped, and the worker must still be reaped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listening.bind(host, port) as listener:
        if not (settings.api_keys or no_api_key or listening.is_local(listener)):
            raise InvalidSetting.NoApiKey(repr(host))
        with load_together(models, device, threads, budget, step_timeout, draft) as loaded:
            options.say_choice(device, loaded[0])
            service = Service(dict(zip(names, loaded, strict=True)), settings)
            log.logger.addHandler(logging.StreamHandler())
            terminal.say(f"serving {', '.join(names)} at {listening.listen(listener)}/v1")
            listening.run(service, listener)
