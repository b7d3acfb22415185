"""Scenarios for the errors of operations, sampling and sessions."""

import shutil
import struct

import numpy as np
from PIL import Image

from faultbook_llm import Registry, Sampling, load
from faultbook_llm.formats.layouts import (
    Affine,
)
from faultbook_llm.models.tower import Tile
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix
from faultbook_llm.ops.rows import cast
from faultbook_llm.request.encoded import Encoded
from faultbook_llm.text import lark
from support.checkpoints import FIXTURES, LLAMA, byte_tokenizer, model_path
from support.pictures import PICTURED, Pictured

WEATHER = [{"type": "function", "function": {"name": "weather"}}]
ASKING = [{"role": "user", "content": "Is it raining?"}]


def generate(*arguments, **options):
    with load(LLAMA, "cpu") as model:
        model.generate(*arguments, **options)


def chat(folder, messages, **options):
    with load(folder, "cpu") as model:
        model.chat(messages, **options)


def ask(folder, images=None, prompt="<image>What is this?"):
    """About one small picture, unless others are given."""
    with load(folder, "cpu") as model:
        pictures = [Image.new("RGB", (8, 8))] if images is None else images
        model.generate(prompt, images=pictures)


def with_tower(checkpoint, **changes):
    folder = checkpoint("idefics3").with_eyes()
    return folder.configure(vision_config=folder.read()["vision_config"] | changes)


def trigger_invalid_tensor_conversion(cpu):
    cast(Library(cpu), cpu.buffer(4096, np.float16).zero(), "F16", cpu.buffer(2048))


def trigger_quantized_gemv_length_mismatch(cpu):
    weights = Matrix(Library(cpu), Affine(bits=4, group=64), rows=16, cols=128)
    linear(weights, cpu.buffer(64).zero(), Output(cpu.buffer(16)), tokens=1)


def trigger_invalid_sampling__number_above():
    Sampling(top_p=1.5)


def trigger_invalid_sampling__not_sampling():
    generate([1, 2, 3], {"temperature": 0})


def trigger_invalid_sampling__policy_count():
    with load(LLAMA, "cpu") as model:
        model.generate_batch([[1], [2], [3]], [Sampling(), Sampling()])


def trigger_invalid_sampling__number_from():
    Sampling(temperature=-1)


def trigger_invalid_sampling__whole_from():
    Sampling(max_tokens=0)


def trigger_invalid_sampling__whole_between():
    Sampling(logprobs=1000)


def trigger_invalid_sampling__logit_bias():
    Sampling(logit_bias=[1, 2])


def trigger_invalid_sampling__logit_bias_key():
    Sampling(logit_bias={"yes": 1.0})


def trigger_invalid_sampling__ignore_eos():
    Sampling(ignore_eos="no")


def trigger_invalid_sampling__prompt_logprobs():
    Sampling(prompt_logprobs=True)


def trigger_invalid_sampling__constraints():
    Sampling(json_schema={"type": "object"}, regex="a+")


def trigger_invalid_sampling__stop():
    Sampling(stop=[""])


def trigger_invalid_sampling__stop_tokens():
    Sampling(stop_token_ids=2)


def trigger_invalid_token():
    with load(LLAMA, "cpu") as model:
        model.generate([1, model.vocab_size])


def trigger_invalid_prompt__empty():
    with load(LLAMA, "cpu") as model:
        model.generate([])


def trigger_invalid_prompt__bytes():
    generate(b"Hello")


def trigger_invalid_prompt__not_tokens():
    generate([1.5])


def trigger_invalid_prompt__unordered():
    generate({1, 2})


def trigger_invalid_prompt__not_batch():
    with load(LLAMA, "cpu") as model:
        model.generate_batch("Hello")


def trigger_invalid_prompt__images_not_list():
    generate([1, 2, 3], images="photo.png")


def trigger_invalid_prompt__not_unicode(checkpoint):
    chat(checkpoint().with_tokenizer(), [{"role": "user", "content": "caf\udce9"}])


def with_words(checkpoint, unknown):
    """A tokenizer of whole words, which knows only the control tokens."""
    model = {"type": "WordLevel", "vocab": {"<unk>": 0, "<s>": 1, "</s>": 2}, "unk_token": unknown}
    words = byte_tokenizer() | {"model": model, "pre_tokenizer": None, "decoder": None}
    folder = checkpoint().with_tokenizer(chat_template="{{ messages[0].content }}")
    return folder.write("tokenizer.json", words)


def trigger_invalid_prompt__tokenizer_fails(checkpoint):
    chat(with_words(checkpoint, unknown="absent"), ASKING)


def trigger_invalid_prompt__unspellable(checkpoint):
    chat(with_words(checkpoint, unknown="<unk>"), [{"role": "user", "content": "</s>"}])


def trigger_invalid_prompt__no_messages(checkpoint):
    chat(checkpoint().with_tokenizer(), [])


def trigger_invalid_prompt__incomplete_message(checkpoint):
    chat(checkpoint().with_tokenizer(), [{"role": "user"}])


def trigger_invalid_prompt__unknown_part(checkpoint):
    chat(checkpoint().with_tokenizer(), [{"role": "user", "content": [{"type": "audio"}]}])


def trigger_invalid_prompt__unread_key(checkpoint):
    chat(checkpoint().with_tokenizer(), [{"role": "user", "content": "Hi", "images": ["a.png"]}])


def trigger_invalid_prompt__too_deep(checkpoint):
    endless = []
    endless.append(endless)
    chat(checkpoint().with_tokenizer(), [{"role": "user", "content": "Hi", "extra": endless}])


def trigger_invalid_prompt__template_variables(checkpoint):
    chat(checkpoint().with_tokenizer(), ASKING, chat_template_kwargs={1: True})


def trigger_invalid_prompt__template_fails(checkpoint):
    chat(checkpoint().with_tokenizer(chat_template="{{ messages[0].content + 1 }}"), ASKING)


def trigger_invalid_prompt__template_refuses(checkpoint):
    strict = "{{ raise_exception('Roles must alternate') }}"
    chat(checkpoint().with_tokenizer(chat_template=strict), ASKING)


def trigger_invalid_prompt__nothing_to_continue(checkpoint):
    folder = checkpoint().with_tokenizer(chat_template="{{ messages[0].role }}")
    chat(folder, ASKING, continue_final_message=True)


def trigger_non_finite_logits(checkpoint):
    damaged = checkpoint().replace({"model.norm.weight": np.full(128, np.nan, np.float32)})
    with load(damaged, "cpu") as model:
        model.generate([1, 2, 3])


def trigger_non_finite_logits__in_embedding(checkpoint):
    with load(checkpoint().with_nan("model.embed_tokens.weight", 2), "cpu") as model:
        model.generate([1, 2, 3])


def trigger_non_finite_logits__in_layer(checkpoint):
    with load(checkpoint().with_nan("model.layers.1.mlp.up_proj.weight"), "cpu") as model:
        model.generate([1, 2, 3])


def trigger_non_finite_logits__in_layers(checkpoint):
    folder = checkpoint("nemotron-h").with_nan("backbone.layers.0.mixer.out_proj.weight")
    with load(folder, "cpu") as model:
        model.generate([1, 2, 3])


def trigger_invalid_state__closed():
    model = load(LLAMA, "cpu")
    model.close()
    model.generate([1, 2, 3])


def trigger_invalid_state__device_closed(cpu):
    cpu.close()
    cpu.synchronize()


def trigger_invalid_state__capturing(cpu):
    cpu.capture(cpu.synchronize)


def trigger_invalid_state__name_taken():
    with Registry() as registry, load(LLAMA, "cpu") as model:
        registry.add_model("tiny", model)
        registry.add_model("tiny", model)


def trigger_invalid_state__unknown_model():
    Registry().model("tiny")


def trigger_invalid_state__unknown_session():
    Registry().session("1")


def trigger_invalid_state__answering(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        session = model.session()
        with session.stream("Hello"):
            session.stream("Hello?")


def trigger_invalid_state__stream_closed():
    with load(LLAMA, "cpu") as model:
        stream = model.stream([1, 2, 3])
        stream.close()
        stream.result()


def trigger_context_overflow():
    with load(LLAMA, "cpu", max_context=64) as model:
        model.generate([1] * 60, Sampling(max_tokens=10))


def trigger_kv_cache_exhausted():
    with load(LLAMA, "cpu", max_context=2048, kv_memory=50_000) as model:
        model.generate([1] * 1000)


def trigger_invalid_image__unknown_format(checkpoint):
    with load(checkpoint("idefics3").with_eyes(), "cpu") as model:
        model.generate("<image>What is this?", images=[b"not a picture"])


def trigger_invalid_image__url(checkpoint):
    ask(checkpoint("idefics3").with_eyes(), images=["https://example.com/photo.png"])


def trigger_invalid_image__base64(checkpoint):
    ask(checkpoint("idefics3").with_eyes(), images=["data:image/png;base64,iVBORw0KGgo="])


def trigger_invalid_image__wrong_type(checkpoint):
    ask(checkpoint("idefics3").with_eyes(), images=[np.zeros((8, 8, 3))])


def trigger_invalid_image__size(checkpoint):
    ask(checkpoint("idefics3").with_eyes(), images=[Image.new("RGB", (0, 8))])


def trigger_invalid_image__far_too_large(checkpoint):
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54, 54, 40, 60_000, 60_000, 1, 24)
    ask(checkpoint("idefics3").with_eyes(), images=[header])


def trigger_invalid_vision_kernel__picture_count(checkpoint):
    with load(checkpoint("idefics3").with_eyes(), "cpu") as model:
        model.generate("<image><image>What differs?", images=["only-one.png"])


def trigger_invalid_vision_kernel__image_tokens():
    ask(PICTURED / "gemma3", images=[], prompt="<image_soft_token>")


def trigger_invalid_vision_kernel__other_tiles(checkpoint):
    ask(checkpoint("idefics3").with_eyes(max_image_size={"longest_edge": 32}))


def trigger_invalid_vision_kernel__tile_shape(checkpoint):
    tile = Tile(np.zeros((3, 8, 8), np.uint8), (1, 1, 1), (0, 0, 0), b"small")
    with load(checkpoint("idefics3"), "cpu") as model:
        spec = model._processor._vision
        model._logits(Encoded.with_tiles([spec.image_token] * spec.tile_tokens, [tile], spec))


def trigger_invalid_vision_kernel__uneven_heads(checkpoint):
    ask(with_tower(checkpoint, num_attention_heads=5))


def trigger_invalid_vision_kernel__uneven_patches(checkpoint):
    ask(with_tower(checkpoint, patch_size=7))


def trigger_invalid_vision_kernel__uneven_shuffle(checkpoint):
    ask(checkpoint("idefics3", scale_factor=3).with_eyes())


def trigger_unsupported_vision_contract__family(checkpoint):
    with load(checkpoint("idefics3", model_type="llava").with_eyes(), "cpu") as model:
        model.generate("<image>What is this?", images=["photo.png"])


def trigger_unsupported_vision_contract__no_tower(checkpoint):
    ask(checkpoint().with_tokenizer())


def trigger_unsupported_vision_contract__gguf():
    ask(model_path(FIXTURES / "gguf-gemma3"), prompt=[1])


def trigger_unsupported_vision_contract__no_processor(tmp_path):
    ask(Pictured.of("qwen3.5", tmp_path).write("processor_config.json", {}))


def trigger_unsupported_vision_contract__setting(tmp_path):
    folder = Pictured.of("gemma3", tmp_path)
    settings = {"do_pan_and_scan": True}
    ask(folder.write("processor_config.json", {}).write("preprocessor_config.json", settings))


def trigger_unsupported_vision_contract__large_tile(tmp_path):
    ask(Pictured.of("gemma4-both-ways", tmp_path).processor(max_soft_tokens=1500))


def trigger_unsupported_vision_contract__channels(checkpoint):
    ask(with_tower(checkpoint, num_channels=4))


def trigger_unsupported_vision_contract__activation(checkpoint):
    ask(with_tower(checkpoint, hidden_act="relu2"))


def trigger_unsupported_vision_contract__mixed_storage(checkpoint):
    name = "model.vision_model.encoder.layers.0.self_attn.k_proj.weight"
    ask(checkpoint("idefics3").with_eyes().replace({name: np.zeros((64, 64), np.float16)}))


def trigger_unsupported_vision_contract__spare_tensor(checkpoint):
    ask(with_tower(checkpoint, num_hidden_layers=1))


def trigger_invalid_constraint(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.generate("A list:", Sampling(json_schema={"type": "array", "uniqueItems": True}))


def trigger_constraint_too_large():
    Sampling(json_schema={"enum": list(range(100_000))})


def trigger_invalid_tool(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.chat(ASKING, tools=[{"name": "weather"}])


def trigger_unknown_tool(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.chat(ASKING, tools=WEATHER, tool_choice="forecast")


def trigger_tools_not_supported(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.chat(ASKING, tools=WEATHER)


def trigger_invalid_setting__unknown_keyword(checkpoint):
    chat(checkpoint().with_tokenizer(), ASKING, max_tokens=10)


def trigger_tools_not_enforceable(checkpoint):
    calls = {"open": "<calls>", "close": "</calls>", "content": "python-call-list"}
    own = {"fields": {"content": {}, "tool_calls": calls}}
    template = "Call {{ tools }} within <calls>. {{ messages[0].content }}"
    folder = checkpoint().with_tokenizer(chat_template=template, response_template=own)
    chat(folder, ASKING, tools=WEATHER, tool_choice="required")


def call_in_tags(checkpoint, parameters):
    template = "Call {{ tools }} as <tool_call><function=f><parameter=x>. {{ messages[0].content }}"
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]
    folder = checkpoint().with_tokenizer(chat_template=template)
    chat(folder, ASKING, tools=tools, tool_choice="required")


def trigger_invalid_constraint__malformed(checkpoint):
    call_in_tags(checkpoint, {"properties": {"city": {"$ref": "cities.json"}}})


def trigger_invalid_constraint__too_intricate(checkpoint):
    call_in_tags(checkpoint, {"properties": {"city": {"$ref": "#/properties/city"}}})


def trigger_invalid_constraint__keyword(checkpoint):
    call_in_tags(checkpoint, {"patternProperties": {"^city": {"type": "string"}}})


def trigger_invalid_constraint__tool_grammar():
    lark.as_pattern('start: "a"+\n%ignore " "')


def trigger_invalid_setting__unclosed_reasoning(checkpoint):
    fields = {"thinking": {"open": "<think>", "close_pattern": "</think(ing)?>"}, "content": {}}
    template = {"start_anchor": "assistant", "fields": fields}
    chat(checkpoint().with_tokenizer(response_template=template), ASKING, max_reasoning_tokens=1024)


def trigger_invalid_constraint__dead_end(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.generate("Hi", Sampling(json_schema={"$ref": "#"}))


def trigger_invalid_constraint__one_of(checkpoint):
    schema = {"oneOf": [{"type": "integer"}, {"type": "number"}]}
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.generate("Hi", Sampling(json_schema=schema))


def trigger_invalid_constraint__several_objects(checkpoint):
    call_in_tags(checkpoint, {"anyOf": [{"required": ["city"]}, {"required": ["latitude"]}]})


def trigger_invalid_prompt__incomplete_call(checkpoint):
    chat(checkpoint().with_tokenizer(), [{"role": "assistant", "tool_calls": [{"id": "1"}]}])


def trigger_invalid_prompt__text_left_out(checkpoint):
    only_users = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    messages = [*ASKING, {"role": "tool", "content": "7 degrees"}]
    chat(checkpoint().with_tokenizer(chat_template=only_users), messages)


def trigger_invalid_prompt__call_left_out(checkpoint):
    called = {"role": "assistant", "tool_calls": [{"name": "weather", "arguments": {}}]}
    chat(checkpoint().with_tokenizer(), [*ASKING, called])


def trigger_invalid_constraint__large_number():
    Sampling(json_schema={"enum": [1234567890123456789]})


def trigger_constraint_too_complex(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.generate("A word:", Sampling(regex="a?" * 12_000))


def trigger_runtime_failure__no_matcher(checkpoint, monkeypatch):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        monkeypatch.setattr("sys.executable", shutil.which("false"))
        model.generate("A word:", Sampling(regex="[a-z]+"))


def trigger_context_overflow__at_least(checkpoint):
    with load(checkpoint().with_tokenizer(), "cpu") as model:
        model.generate("word " * 1_000_000)
