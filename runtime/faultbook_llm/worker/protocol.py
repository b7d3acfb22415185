"""What a supervisor and its worker say to each other. Both ends are ours, so it is pickled."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import FaultbookError

from ..engine.engine import Occupancy
from ..engine.limits import RequestLimits
from ..engine.sequence import Token, TokenLogprobs
from ..request.encoded import Encoded
from ..request.sampling import Sampling
from .startup import ModelInfo


class Submit(NamedTuple):
    ticket: int
    prompt: Encoded
    # None asks for the prompt's logits.
    sampling: Sampling | None
    generated: list[int]
    # If not zero, the worker lets go of the request after this many tokens.
    quota: int


class Cancel(NamedTuple):
    ticket: int


class RemoteDevice(NamedTuple):
    """Describes the device that a worker holds."""

    kind: Literal["cpu", "cuda"]
    name: str
    description: str
    reason: str


class Ready(NamedTuple):
    device: RemoteDevice
    limits: RequestLimits
    info: ModelInfo


class Update(NamedTuple):
    ticket: int
    tokens: list[Token]
    reused: int = 0
    error: FaultbookError | None = None
    logits: list[NDArray[np.float32]] | None = None
    # These come with the first token.
    prompt_logprobs: list[TokenLogprobs] | None = None


class Progress(NamedTuple):
    updates: list[Update]
    occupancy: Occupancy


class StepFailed(NamedTuple):
    """The device is still usable, but the worker has let go of all these requests."""

    error: FaultbookError
    tickets: list[int]


class Fatal(NamedTuple):
    """The error that ends the worker."""

    error: FaultbookError
