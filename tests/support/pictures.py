"""The tiny models that take pictures, and the prompt with two pictures that each was given."""

import json

import numpy as np
from PIL import Image

from support.checkpoints import FIXTURES, Checkpoint, expected, logit_error

PICTURED = FIXTURES.with_name("pictures")
NAMES = sorted(path.name for path in PICTURED.iterdir() if path.is_dir())
PICTURES = [PICTURED / "wide.png", PICTURED / "tall.png"]


def noise(width, height, seed=0):
    return Image.fromarray(
        np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype="u1")
    )


def asking(*pictures, text="What is this?"):
    parts = [{"type": "image", "image": picture} for picture in pictures]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def text_of(name):
    return json.loads((PICTURED / name / "expected.json").read_text())["text"]


def error_of(model, name):
    """Against transformers' logits for the fixture of that name."""
    wanted = expected(PICTURED / name)[2].astype(np.float32)
    return logit_error(model.logits(text_of(name), images=PICTURES), wanted)


class Pictured(Checkpoint):
    @classmethod
    def of(cls, name, tmp_path):
        return cls.copy(PICTURED / name, tmp_path / name)

    def within(self, section, file="config.json", **changes):
        whole = self.read(file)
        return self.write(file, whole | {section: whole[section] | changes})

    def tower(self, **changes):
        return self.within("vision_config", **changes)

    def processor(self, **changes):
        return self.within("image_processor", "processor_config.json", **changes)
