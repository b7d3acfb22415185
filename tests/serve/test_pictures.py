import base64
import json

import pytest

from faultbook_llm import Sampling, load
from support.devices import command
from support.pictures import PICTURED, PICTURES, asking
from support.server import serving

NAMES = "gemma3", "gemma4-both-ways", "qwen3.5-moe"
SOURCES = [
    {"type": "base64", "media_type": "image/png", "data": base64.b64encode(p.read_bytes()).decode()}
    for p in PICTURES
]
URLS = [f"data:image/png;base64,{source['data']}" for source in SOURCES]


def user(parts, kind="text"):
    return [{"role": "user", "content": [*parts, {"type": kind, "text": "Which?"}]}]


def answer_of(name):
    with load(PICTURED / name, "cpu") as model:
        answer = model.chat(asking(*PICTURES, text="Which?"), Sampling(temperature=0, max_tokens=8))
    assert len(answer.token_ids) == 8
    return answer


@pytest.mark.slow
def test_two_pictures_reach_each_family_in_each_protocol():
    with (
        serving(*(str(PICTURED / name) for name in NAMES)) as server,
        server.openai() as openai,
        server.anthropic() as anthropic,
    ):
        for name in NAMES:
            wanted, greedy = answer_of(name), {"temperature": 0}
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in URLS]
            chat = openai.chat.completions.create(
                model=name, messages=user(parts), max_tokens=8, **greedy
            )
            parts = [{"type": "input_image", "image_url": url} for url in URLS]
            response = openai.responses.create(
                model=name, input=user(parts, "input_text"), max_output_tokens=8, **greedy
            )
            parts = [{"type": "image", "source": source} for source in SOURCES]
            message = anthropic.messages.create(
                model=name, messages=user(parts), max_tokens=8, extra_body=greedy
            )
            texts = chat.choices[0].message.content, response.output_text, message.content[0].text
            assert texts == (wanted.text,) * 3
            assert chat.usage.prompt_tokens == wanted.prompt_tokens
            assert response.usage.input_tokens_details.cached_tokens > wanted.prompt_tokens - 17


@pytest.mark.slow
def test_the_terminal():
    name = "gemma4-both-ways"
    wanted, options = answer_of(name), ("--max-tokens", 8, "--temperature", 0, "--device", "cpu")
    images = [part for path in PICTURES for part in ("--image", path)]
    done = command("run", PICTURED / name, "Which?", *images, "--json", *options)
    assert json.loads(done.stdout)["token_ids"] == wanted.token_ids
    typed = "".join(f"/image {path}\n" for path in PICTURES) + "Which?\n"
    plain = command("run", PICTURED / name, "Which?", *images, *options).stdout
    assert command("chat", PICTURED / name, *options, stdin=typed).stdout == plain != ""
