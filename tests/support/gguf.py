"""Writes a GGUF fixture again, with changes."""

import struct
from dataclasses import dataclass, replace

from faultbook_llm.checkpoint.gguf.header import read_header
from faultbook_llm.checkpoint.gguf.tensor import TYPE_NAMES

from .checkpoints import CHAT_TEMPLATE, FIXTURES, byte_tokenizer

_KINDS = {int: (5, "i"), float: (6, "f"), bool: (7, "?"), str: (8, ""), bytes: (8, "")}


def text(value):
    data = value if isinstance(value, bytes) else value.encode()
    return struct.pack("<Q", len(data)) + data


def _value(value):
    items = value if isinstance(value, list) else [value]
    kind, letter = _KINDS[type(items[0])]
    start = struct.pack("<IIQ", 9, kind, len(items)) if items is value else struct.pack("<I", kind)
    return start + b"".join(struct.pack(f"<{letter}", x) if letter else text(x) for x in items)


def _padded(data):
    return data + bytes(-len(data) % 32)


@dataclass(frozen=True)
class GgufFile:
    metadata: dict
    # Each one's type, shape and bytes.
    tensors: dict

    @classmethod
    def of(cls, fixture="gguf-llama"):
        metadata, tensors = read_header(FIXTURES / fixture / "model.gguf")
        stored = {t.name: (t.dtype, t.shape, t.map_bits().tobytes()) for t in tensors}
        return cls(dict(metadata.values), stored)

    def change(self, **metadata):
        """None removes a key, here and in `store`."""
        return replace(self, metadata=_present(self.metadata | metadata))

    def store(self, **tensors):
        return replace(self, tensors=_present(self.tensors | tensors))

    def with_vocabulary(self, **keys):
        return self.change(**{f"tokenizer.ggml.{key}": value for key, value in keys.items()})

    def with_tokenizer(self, **keys):
        """The same as `Checkpoint.with_tokenizer`."""
        tokens = list(byte_tokenizer()["model"]["vocab"])
        usual = {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "eos_token_id": 2}
        usual["token_type"] = [3] * 3 + [1] * (len(tokens) - 3)
        template = {"tokenizer.chat_template": CHAT_TEMPLATE}
        return self.with_vocabulary(**usual | keys).change(**template)

    def write(self, path):
        head = b"GGUF" + struct.pack("<IQQ", 3, len(self.tensors), len(self.metadata))
        head += b"".join(text(key) + _value(value) for key, value in self.metadata.items())
        numbers, data = {name: number for number, name in TYPE_NAMES.items()}, b""
        for name, (dtype, shape, stored) in self.tensors.items():
            entry = len(shape), *reversed(shape), numbers.get(dtype, dtype), len(data)
            head += text(name) + struct.pack(f"<I{len(shape)}QIQ", *entry)
            data += _padded(stored)
        path.write_bytes(_padded(head) + data)
        return path

    def write_split(self, stem, count):
        paths = []
        for i in range(count):
            keys = (self.metadata if i == 0 else {}) | {"split.no": i, "split.count": count}
            part = GgufFile(keys, dict(list(self.tensors.items())[i::count]))
            paths.append(part.write(stem.with_name(f"{stem.name}-{i + 1:05}-of-{count:05}.gguf")))
        return paths[0]


def _present(values):
    return {key: value for key, value in values.items() if value is not None}
