"""A Ray Serve deployment of the same HTTP API, with one replica for each device."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from faultbook_errors import InvalidSetting

from .._extras import needs_extra

with needs_extra("ray"):
    from ray import serve
    from starlette.requests import Request
    from starlette.responses import Response

    from ..api.loading import load
    from . import log
    from .app import Delegated, create_app
    from .service import Service
    from .settings import Settings, names_of

__all__ = ["application"]


class _Replica:
    def __init__(self, name: str, settings: Settings, **options: Any) -> None:
        log.logger.addHandler(logging.StreamHandler())
        log.logger.propagate = False
        self._model = load(supervised=True, **options)
        self._service = Service({name: self._model}, settings)
        self._app = create_app(self._service)

    async def __call__(self, request: Request) -> Response:
        return Delegated(self._app)

    def check_health(self) -> None:
        """Poison fails it for good, as the GPU itself may be at fault.

        The supervisor still finishes the requests in flight while Ray drains this replica.
        """
        (supervisor,) = self._service.supervisors
        if error := supervisor.poison or supervisor.lasting_failure:
            raise error

    def __del__(self) -> None:
        if hasattr(self, "_model"):
            self._model.close()


def application(
    model: str | os.PathLike[str],
    device: str = "cuda",
    *,
    replicas: int = 1,
    name: str | None = None,
    api_key: str | Sequence[str] | None = None,
    no_api_key: bool = False,
    cors_origins: Sequence[str] = (),
    allowed_hosts: Sequence[str] = (),
    max_body: int = Settings.max_body,
    max_queue: int = Settings.max_queue,
    step_timeout: float | None = None,
    threads: int | None = None,
    max_context: int | None = None,
    kv_memory: int | None = None,
    max_uploads: int = Settings.max_uploads,
    max_buffer: int = Settings.max_buffer,
    max_store: int = Settings.max_store,
    client_timeout: float = Settings.client_timeout,
    generation_config: str = Settings.generation_config,
    draft: str | None = "auto",
    max_sequences: int | None = None,
) -> serve.Application:
    """What to give `ray.serve.run`. A replica reserves one GPU, or `threads` CPUs (default 1)."""
    if device not in ("cuda", "cpu"):
        raise InvalidSetting.Either("device", repr(device), "'cuda'", "'cpu'")
    settings = Settings(
        api_keys=_several(api_key),
        no_api_key=no_api_key,
        cors_origins=_several(cors_origins),
        allowed_hosts=_several(allowed_hosts),
        max_body=max_body,
        max_queue=max_queue,
        max_uploads=max_uploads,
        max_buffer=max_buffer,
        max_store=max_store,
        client_timeout=client_timeout,
        generation_config=generation_config,
    )
    threads = 1 if threads is None else threads
    deployment = serve.deployment(
        name="faultbook",
        num_replicas=replicas,
        ray_actor_options={"num_gpus": 1} if device == "cuda" else {"num_cpus": threads},
        # Above our own limit, so that the excess gets a 429 and does not wait inside Ray.
        max_ongoing_requests=2 * max_queue,
        max_queued_requests=max_queue,
        health_check_period_s=1,
    )(_Replica)
    options = {
        "model": os.fspath(model),
        "device": device,
        "step_timeout": step_timeout,
        "threads": threads,
        "max_context": max_context,
        "kv_memory": kv_memory,
        "max_sequences": max_sequences,
        "draft": draft,
    }
    return deployment.bind(*names_of([model], [name or ""]), settings, **options)


def _several(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
