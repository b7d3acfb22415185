"""One step on the device, from token ids to the next ones: its inputs, launches and results."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from ..device.mirror import Mirror
from ..kernels.arguments import AXES, SequenceInput
from ..kernels.declare import packer
from ..ops import sampling
from ..ops.kv_cache import Tokens
from ..ops.library import ceil_div
from .forward import LoadedDecoder

# A GPU pads a step to the next of these sizes, so that a few recorded graphs serve every step.
_TOKENS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512, 640, 768, 896, 1024, 1152, 1280)
_ROWS = (0, 1, 8, 32, 64, 128, 256)
SEQUENCE_INPUT = packer(SequenceInput)
RANKED_WORDS = (1 + sampling.MAX_LOGPROBS) * sampling.RANKED.itemsize // 4


def _round_up(sizes: tuple[int, ...], count: int) -> int:
    return next(size for size in sizes if size >= count)


class Shape(NamedTuple):
    """All that decides a step's launches. The rest is in its inputs."""

    tokens: int
    # How many of the first tokens attend one by one, as decoding ones do.
    decoding: int
    # How many tokens need logits.
    outputs: int
    # Whether only some of the tokens are outputs.
    gathers: bool
    # Whether any sequence has penalties, biases or a mask.
    adjusts: bool = False
    # Whether any sequence wants log-probabilities.
    logprobs: bool = False
    # Whether any has a grammar. The host works out its mask during the forward pass, so sampling
    # is then launched apart from that pass.
    masks: bool = False

    def padded(self) -> "Shape":
        tokens = _round_up(_TOKENS, self.tokens)
        if self.decoding == self.tokens:
            decoding = tokens
        else:
            decoding = min(_round_up(_ROWS, self.decoding), tokens)
        outputs = _round_up(_ROWS, self.outputs) if self.gathers else tokens
        return self._replace(tokens=tokens, decoding=decoding, outputs=outputs)


def shapes(decoder: LoadedDecoder) -> Iterator[Shape]:
    """Steps that between them launch every kernel, and need the most of each scratch."""
    yield Shape(1, 1, 1, gathers=False)
    longest = decoder.step_tokens
    sizes = _TOKENS[1 : _TOKENS.index(longest) + 1] if decoder.library.cuda else (longest,)
    for tokens in sizes:
        if tokens <= decoder.max_outputs:
            yield Shape(tokens, tokens, tokens, gathers=False)
        if tokens >= 16:
            yield Shape(tokens, 0, decoder.max_outputs, gathers=True, adjusts=True, logprobs=True)


class Step:
    """A step changes nothing that it reads, so one that fails can simply be run again."""

    def __init__(self, decoder: LoadedDecoder) -> None:
        self.decoder = decoder
        device, vocab = decoder.library.device, decoder.spec.vocab
        outputs, sequences = decoder.max_outputs, decoder.states.size.sequences
        # All inputs share one buffer, and all results another, so each takes a single copy.
        # The sizes are in 32-bit words.
        sizes = {"policies": outputs * sampling.POLICY.size // 4}
        sizes |= dict.fromkeys(("rows", "targets", "tops"), outputs)
        sizes |= dict.fromkeys(("ids", "positions", "sequences"), decoder.step_tokens)
        if decoder.spec.longest_span:
            sizes["horizons"] = decoder.step_tokens
        if decoder.spec.axes:
            sizes["places"] = decoder.step_tokens * AXES
        sizes["inputs"] = sequences * SEQUENCE_INPUT.size // 4
        sizes["penalties"] = sequences * sampling.PENALTIES.size // 4
        self.inputs = Mirror(device, sum(sizes.values()))
        self._buffers, arrays = self.inputs.sections(sizes)
        # These are memory views, because setting one element of a NumPy array takes far longer.
        self.host = {name: array.data for name, array in arrays.items()}
        sizes = {"record": decoder.library.record.size, "chosen": outputs}
        sizes["ranked"] = outputs * RANKED_WORDS
        self.results = Mirror(device, sum(sizes.values()))
        results, _ = self.results.sections(sizes)
        decoder.library.record = results["record"]
        self._chosen, self._ranked = results["chosen"], results["ranked"]
        self.adjustments = sampling.Adjustments(
            decoder.states.history, device.buffer((sequences, vocab)), self._buffers["penalties"]
        )
        self.masks = device.buffer((outputs, ceil_div(vocab, 32)), np.uint32)

    def read(self, results: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The chosen tokens and the log-probabilities, unless a kernel has reported an error."""
        first = self.decoder.library.record.size
        self.decoder.library.check(results[:first])
        return results[first : first + self._chosen.size], results[first + self._chosen.size :]

    def take_chosen_ids(self, count: int) -> None:
        """Take the ids from what the step before will choose, which the host need not know yet."""
        self._buffers["ids"].view(0, count).copy_from(self._chosen.view(0, count))

    def embed(self, shape: Shape) -> None:
        self.decoder.embed(self._buffers["ids"], shape.tokens)

    def launch(self, shape: Shape, embedded: bool = False) -> None:
        """Queue the forward pass, and the sampling too unless that must wait for masks."""
        if not embedded:
            self.embed(shape)
        library, ids = self.decoder.library, self._buffers["ids"]
        tokens, rows = self._tokens(shape)
        if shape.adjusts:
            library.begin("sampling", "F32", self.decoder.spec.vocab)
            self.adjustments.remember(library, tokens, ids)
        self.decoder.forward(ids, tokens, rows, shape.outputs)
        if shape.outputs and not shape.masks:
            self.sample(shape)

    def sample(self, shape: Shape) -> None:
        """Queue the choice of a token for each output, and its log-probabilities if wanted."""
        decoder, library, buffers = self.decoder, self.decoder.library, self._buffers
        rows = shape.outputs
        library.begin("sampling", "F32", decoder.spec.vocab)
        logits = decoder.logits
        if shape.adjusts:
            masks = self.masks if shape.masks else None
            logits = self.adjustments.apply(library, logits, *self._tokens(shape), rows, masks)
        watch = decoder.watch_last_layer(*self._tokens(shape))
        sampling.sample(library, logits, buffers["policies"], self._chosen, rows, watch)
        if shape.logprobs:
            targets, tops, out = buffers["targets"], buffers["tops"], self._ranked
            sampling.log_probabilities(
                library, decoder.logits, self._chosen, targets, tops, out, rows
            )

    def _tokens(self, shape: Shape) -> tuple[Tokens, Buffer | None]:
        """The step's tokens, and which of them are outputs unless all are."""
        buffers = self._buffers
        positions, sequences, inputs = buffers["positions"], buffers["sequences"], buffers["inputs"]
        horizons, places = buffers.get("horizons"), buffers.get("places")
        tokens = Tokens(
            shape.tokens, positions, sequences, shape.decoding, inputs, horizons, places
        )
        return tokens, buffers["rows"] if shape.gathers else None
