"""From a folder or a hub name to a Model."""

import os
import sys
from contextlib import ExitStack

from faultbook_errors import InvalidSetting

from ..device import Device
from ..models.memory import Budget
from .model import Model
from .startup import Recipe, start
from .vocabulary import Vocabulary


def load(
    model: str | os.PathLike[str],
    device: str | Device = "auto",
    *,
    threads: int | None = None,
    max_context: int | None = None,
    kv_memory: int | None = None,
    progress: bool | None = None,
    supervised: bool = False,
) -> Model:
    """Load a checkpoint folder, or a model from the Hugging Face hub.

    `max_context` (tokens) and `kv_memory` (bytes) default to what fits. A device that is passed
    open stays open when the model is closed. Progress is shown on a terminal by default.

    With `supervised`, the device belongs to a worker process. If it is poisoned or dies, another
    takes its place, and requests go on from the token that they had reached.
    """
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    recipe = Recipe(model, device, threads, Budget(max_context, kv_memory), progress)
    with ExitStack() as resources:
        if not supervised:
            opened, engine, vocabulary, facts = start(recipe, resources)
            return Model(opened, engine, vocabulary, facts.bytes_per_token, resources.pop_all())
        from .supervisor import Supervisor

        if not isinstance(device, str):
            expected = "a name such as 'cuda', since a supervised worker opens its own"
            raise InvalidSetting("device", repr(device), expected)
        supervisor = Supervisor(recipe)
        resources.callback(supervisor.close)
        remote, _, facts = supervisor.ready
        vocabulary = Vocabulary(facts.folder, facts.vision, facts.footprint.context)
        return Model(remote, supervisor, vocabulary, facts.bytes_per_token, resources.pop_all())
