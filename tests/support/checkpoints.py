import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faultbook_llm import Sampling
from faultbook_llm.checkpoint.safetensors import read_header
from faultbook_llm.checkpoint.tensor import DTYPES, numpy_dtype

FIXTURES = Path(__file__).parents[1] / "fixtures"
ENCODERS = FIXTURES.with_name("encoders")
LLAMA = FIXTURES / "llama"
CHAT_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
PARTS_TEMPLATE = (
    "{% for m in messages %}<s>{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}</s>{% endfor %}"
)


def greedy(max_tokens=12, **options):
    return Sampling(temperature=0, max_tokens=max_tokens, ignore_eos=True, **options)


def expected(folder):
    """The prompt, the greedy continuation and the prompt's logits."""
    ids = json.loads((folder / "expected.json").read_text())
    logits = read_header(folder / "expected.safetensors")["logits"].map()
    return ids["prompt_ids"], ids["greedy_ids"], logits


def model_path(folder):
    """What to load: the folder, or the first GGUF file in it."""
    return min(Path(folder).glob("*.gguf"), default=folder)


def logit_error(got, wanted):
    """The 90th percentile, as a near tie in a router can move single positions far."""
    return np.percentile(np.linalg.norm(got - wanted, axis=1) / np.linalg.norm(wanted, axis=1), 90)


def logit_limit(device, packed=False):
    """For `logit_error`, by what the device rounds activations to. Wrong runs start at 0.06."""
    if device.kind == "cpu" and packed:
        return 0.08  # int8
    return 0.04 if device.kind == "cuda" or device.isa == "avx512-bf16" else 0.01


def write_file(path, header, data=b"", pad=True):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * (-len(text) % 8 if pad else 1 - len(text) % 2)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def write_tensors(path, tensors, pad=True, **header):
    names, at = {numpy_dtype(name): name for name in DTYPES}, 0
    for name, array in tensors.items():
        offsets = [at, at := at + array.nbytes]
        header[name] = {"dtype": names[array.dtype], "shape": array.shape, "data_offsets": offsets}
    return write_file(path, header, b"".join(a.tobytes() for a in tensors.values()), pad)


def byte_tokenizer(image_token=False):
    """Ids 0 to 2 are special, and 3 + b is the byte b, so most characters span several tokens."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [b for b in range(256) if b not in plain]
    letters = [chr(b if b in plain else 256 + others.index(b)) for b in range(256)]
    specials = ["<unk>", "<s>", "</s>"]
    words = [f"w{i}" for i in range(61)]
    added = dict(enumerate(specials))
    if image_token:
        words[-1] = added[319] = "<image>"
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": text, "special": True, **flags} for i, text in added.items()
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {
            "type": "BPE",
            "vocab": {token: i for i, token in enumerate(specials + letters + words)},
            "merges": [],
        },
    }


@dataclass
class Checkpoint:
    folder: Path

    @classmethod
    def copy(cls, name, folder):
        return cls(shutil.copytree(FIXTURES / name, folder))

    def __fspath__(self):
        return str(self.folder)

    __str__ = __fspath__

    def __truediv__(self, name):
        return self.folder / name

    def read(self, name="config.json"):
        return json.loads((self / name).read_text())

    def write(self, name, value):
        (self / name).write_text(json.dumps(value))
        return self

    def configure(self, without=(), **changes):
        config = {key: value for key, value in self.read().items() if key not in without}
        return self.write("config.json", config | changes)

    def tensors(self):
        return {n: t.map().copy() for n, t in read_header(self / "model.safetensors").items()}

    def store(self, tensors, **options):
        write_tensors(self / "model.safetensors", tensors, **options)
        return self

    def replace(self, changes):
        """Set some tensors. None removes one."""
        return self.store({n: a for n, a in (self.tensors() | changes).items() if a is not None})

    def with_tokenizer(self, **config):
        self.write("tokenizer.json", byte_tokenizer())
        return self.write("tokenizer_config.json", {"chat_template": CHAT_TEMPLATE} | config)

    def with_nan(self, name, row=1):
        """One value of a tensor is NaN."""
        tensor = self.tensors()[name]
        tensor.reshape(len(tensor), -1)[row, 0] = np.nan
        return self.replace({name: tensor})

    def with_eyes(self, **processor):
        """The idefics3 fixture, with what it needs to take text and picture files."""
        self.with_tokenizer(chat_template=PARTS_TEMPLATE)
        self.write("tokenizer.json", byte_tokenizer(image_token=True))
        return self.write("preprocessor_config.json", {"size": {"longest_edge": 128}} | processor)
