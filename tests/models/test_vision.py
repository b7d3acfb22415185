import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.api.chat import Request
from faultbook_llm.checkpoint.safetensors import read_header
from faultbook_llm.models.tower import Tile
from faultbook_llm.request.encoded import Encoded
from faultbook_llm.text.pictures import open_picture
from support.checkpoints import (
    FIXTURES,
    LLAMA,
    Checkpoint,
    expected,
    greedy,
    logit_error,
    logit_limit,
)
from support.devices import command
from support.pictures import asking, noise

IDEFICS = FIXTURES / "idefics3"
RED, WHITE, GREY = (255, 0, 0), (255, 255, 255), (128, 128, 128)


def saved(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.fixture
def model(cpu, checkpoint, closing):
    return closing(load(checkpoint("idefics3").with_eyes(), cpu))


def test_the_fixture(device):
    ids, answer, logits = expected(IDEFICS)
    (pixels,) = read_header(IDEFICS / "expected.safetensors")["pixel_values"].map()
    tiles = [Tile(tile, (1, 1, 1), (0, 0, 0), bytes([i])) for i, tile in enumerate(pixels)]
    with load(IDEFICS, device) as model:
        prompt = Encoded.with_tiles(ids, tiles, model._processor._vision)
        assert logit_error(model._logits(prompt), logits) < logit_limit(device)
        assert model._frontend.start(Request(prompt, greedy())).result().token_ids == answer


def palette():
    picture = Image.new("P", (4, 4), 1)
    picture.putpalette([0, 0, 0, *RED])
    return picture


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(Image.new("RGBA", (4, 4), (0, 0, 0, 0))), WHITE),
        (saved(Image.new("RGBA", (4, 4), (0, 0, 0, 127))), GREY),
        (saved(Image.new("LA", (4, 4), (0, 0))), WHITE),
        (saved(Image.new("RGB", (4, 4), RED), transparency=RED), WHITE),
        (saved(palette()), RED),
        (saved(palette(), "GIF", transparency=1), WHITE),
        (saved(Image.new("L", (4, 4), 128), "JPEG"), GREY),
        (saved(Image.new("1", (4, 4), 1), "BMP"), WHITE),
        (saved(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG"), RED),
        (saved(Image.fromarray(np.full((4, 4), 128 * 257, "u2"))), GREY),
        (saved(Image.fromarray(np.full((4, 4), 128 / 255, "f4")), "TIFF"), GREY),
        (saved(Image.new("F", (4, 4), 1.02), "TIFF"), WHITE),
        (saved(Image.new("F", (4, 4), 128 * 257), "TIFF"), GREY),
        (saved(Image.new("I", (4, 4), 128), "TIFF"), GREY),
        (saved(Image.new("I", (4, 4), 128 * 257), "TIFF"), GREY),
        (saved(Image.fromarray(np.full((4, 4), 257, "u2"))), (1, 1, 1)),
        (saved(Image.new("RGB", (4, 4), RED), "WEBP", lossless=True), RED),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_pictures_as_people_have_them(data, colour):
    assert np.abs(np.asarray(open_picture(data, 1), int) - colour).max() <= 1


def test_exif_rotation_is_applied():
    sideways = Image.new("RGB", (32, 16), "white")
    sideways.paste(RED, (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = open_picture(saved(sideways, "JPEG", exif=exif), 1)
    assert upright.size == (16, 32)
    assert upright.getpixel((8, 4))[1] < 9 < 245 < upright.getpixel((8, 28))[1]


def claiming(width, height):
    png = saved(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"", "none of"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "none of"),
        (saved(noise(64, 64), "JPEG")[:900], "truncated"),
        (saved(noise(64, 64))[:900], "truncated"),
        (claiming(10_000, 10_000), "80,000,000"),
        (claiming(100_000, 100_000), "80,000,000"),
        ("no/such.png", "No such file"),
        (Image.new("RGB", (0, 4)), "0 x 4"),
        ("http://127.0.0.1/a.png", "not fetched"),
        ("data:image/png;base64,AAAA", "image 1 .* base64"),
        pytest.param("AAAA" * 2000, "image 1 .* base64", id="base64"),
        (7, "int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_pictures(model, source, words):
    with pytest.raises(errors.InvalidImage, match=words):
        model.chat(asking(source))


@pytest.mark.parametrize(
    ("size", "tiles"), [((1, 1), 5), ((5000, 1), 3), ((2, 900), 3), ((100, 51), 5), ((100, 50), 3)]
)
def test_any_proportions(model, size, tiles):
    assert model.encode_chat(asking(noise(*size))).count(319) == 4 * tiles
    assert len(model.chat(asking(noise(*size)), greedy(2)).token_ids) == 2


def test_the_processor_config_is_followed(cpu, checkpoint):
    settings = {"do_image_splitting": False, "image_mean": [0, 0.2, 1], "image_std": [1, 2, 4]}
    with load(checkpoint("idefics3").with_eyes(**settings), cpu) as model:
        (span,) = model._processor.encode_chat(asking(Image.new("RGB", (9, 300), RED))).spans
    assert np.allclose(span.tile.values().transpose(1, 2, 0), [1, -0.1, -0.25])


def test_prefix_reuse_tells_pictures_apart(model):
    def ask(seed):
        stream = model.stream_chat(asking(noise(90, 90, seed)), greedy(4, logprobs=0))
        return stream.result().logprobs, stream._sequence.reused

    (first, _), (other, reused_by_other), (again, reused) = ask(0), ask(1), ask(0)
    assert first == again != other
    assert reused_by_other <= 32 < 200 < reused


def test_two_pictures_across_steps_and_in_company(model):
    pictures, text = [noise(90, 90, 2), noise(40, 90, 3)], "a<image>b<image>c"
    whole = model.logits(text, images=pictures)[-1]
    company = model.stream([5] * 37, greedy())
    assert model.generate(text, greedy(1), images=pictures).token_ids == [whole.argmax()]
    assert company.result().token_ids == model.generate([5] * 37, greedy()).token_ids


def test_an_image_token_needs_its_picture_but_its_spelling_is_text(model):
    with pytest.raises(errors.InvalidVisionKernel):
        model.generate("<image>")
    assert 319 not in model.encode_chat(asking(text="<image>"))


@pytest.mark.parametrize(
    ("damage", "error", "words"),
    [
        (lambda f: f.configure(model_type="llava"), errors.UnsupportedVisionContract, "llava"),
        (lambda f: f.configure(scale_factor=3), errors.InvalidVisionKernel, "shuffle by 3"),
        (
            lambda f: f.with_eyes(max_image_size={"longest_edge": 70}),
            errors.InvalidVisionKernel,
            "70",
        ),
        (
            lambda f: f.replace({"model.vision_model.post_layernorm.bias": None}),
            errors.UnsupportedVisionContract,
            "post_layernorm.bias",
        ),
    ],
)
def test_text_still_runs_when_the_tower_cannot(model, cpu, damage, error, words):
    with load(damage(Checkpoint(model._processor._container.path)), cpu) as blind:
        assert blind.generate("hi", greedy()) == model.generate("hi", greedy())
        with pytest.raises(error, match=words):
            blind.chat(asking(noise(8, 8)))


def test_a_text_model_refuses_a_picture(cpu):
    with load(LLAMA, cpu) as model, pytest.raises(errors.UnsupportedVisionContract):
        model.chat(asking(noise(8, 8)))


def test_the_command(model, tmp_path):
    noise(70, 30).save(path := tmp_path / "picture.png")
    arguments = "hi", "--image", path, "--max-tokens", 3, "--device", "cpu", "--json"
    done = command("run", model._processor._container.path, *arguments)
    assert (
        json.loads(done.stdout)["token_ids"]
        == model.chat(asking(path, text="hi"), greedy(3)).token_ids
    )
