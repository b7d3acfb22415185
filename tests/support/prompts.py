"""Small tokenizers, templates and conversations, in the variety that real checkpoints have."""

import json
import random

from support.checkpoints import byte_tokenizer

SPECIALS = ["<unk>", "<s>", "</s>"]
MARKERS = ["<|User|>", "<|Bot|>", "<think>", "</think>"]
START = {
    "type": "TemplateProcessing",
    "single": [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ],
    "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
}
LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
WORDS = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+"
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}


def replacing(old, new):
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def split(pattern, behavior):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


LEGACY = {
    "type": "Sequence",
    "normalizers": [{"type": "Prepend", "prepend": "▁"}, replacing(" ", "▁")],
}


def token(content, **flags):
    names = "single_word", "lstrip", "rstrip", "normalized", "special"
    return {"content": content, **dict.fromkeys(names, False), **flags}


def adding(description, *tokens):
    """The description with these tokens, at the next free ids."""
    first = max(len(description["model"]["vocab"]), description["added_tokens"][-1]["id"] + 1)
    more = [{"id": i, **entry} for i, entry in enumerate(tokens, first)]
    return description | {"added_tokens": description["added_tokens"] + more}


def sentencepiece(strips=True, **parts):
    merges = ["a b", "▁ ab", "▁ t", "▁ ▁", "1 2"]
    tokens = [*SPECIALS, *(f"<0x{b:02X}>" for b in range(256)), *"▁abt12<s>"]
    vocab = {t: i for i, t in enumerate(tokens + [merge.replace(" ", "") for merge in merges])}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>"}
    decoders = [replacing("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders += [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * strips
    return byte_tokenizer() | {
        "model": model | {"byte_fallback": True, "fuse_unk": True},
        "pre_tokenizer": None,
        "post_processor": START,
        "decoder": {"type": "Sequence", "decoders": decoders},
        **parts,
    }


def byte_level(options=(), **parts):
    base = byte_tokenizer()
    merges = [["a", "b"], ["Ġ", "ab"], ["Ġ", "Ġ"], ["1", "2"], ["Ċ", "Ċ"], ["ð", "Ł"]]
    base["model"]["vocab"] |= {"".join(pair): i for i, pair in enumerate(merges, 320)}
    base["model"] |= {"merges": merges, **dict(options)}
    steps = [split({"Regex": WORDS}, "Isolated"), LEVEL]
    return base | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, **parts}


def unigram():
    pieces = [*SPECIALS, *map(chr, range(33, 127)), "\n", "▁", "▁ab", "ab", "▁."]
    model = {"type": "Unigram", "unk_id": 0, "vocab": [[p, -1 - len(p) / 9] for p in pieces]}
    spaces = METASPACE | {"prepend_scheme": "always", "split": True}
    return byte_tokenizer() | {"model": model, "pre_tokenizer": spaces, "decoder": spaces}


def listing(*tokens):
    """`added_tokens_decoder`, with the usual three and these from id 400 on."""
    listed = {i: token(text, special=True) for i, text in enumerate(SPECIALS)}
    return {"added_tokens_decoder": listed | dict(enumerate(tokens, 400))}


def folder_of(description, config=(), model_type="llama", **files):
    named = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    return {
        "config": {"model_type": model_type},
        "tokenizer": description,
        "tokenizer_config": named | dict(config),
        **files,
    }


_LLAMA_2, _LLAMA = sentencepiece(normalizer=LEGACY), {"tokenizer_class": "LlamaTokenizer"}
_MARKED = [token(text, normalized=True) for text in (*MARKERS, "<fill>", "   ")]
_FRAME = token("<|frame|>", special=True)
FOLDERS = {
    "byte-level": folder_of(byte_level({"ignore_merges": True}, post_processor=START)),
    "byte-level with markers": folder_of(adding(byte_level(), *_MARKED)),
    "byte-level called Llama": folder_of(byte_level(), _LLAMA | {"legacy": True}),
    "GPT-2 class": folder_of(byte_level(), {"tokenizer_class": "GPT2TokenizerFast"}),
    "GPT-2 class with a prefix": folder_of(
        byte_level(), {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
    ),
    "Qwen2 by force": folder_of(
        adding(byte_level(), *_MARKED), _LLAMA | {"additional_special_tokens": ["<fill>"]}, "qwen2"
    ),
    "Qwen2 by default": folder_of(byte_level(), {"unk_token": None}, "qwen3"),
    "tokens in the config": folder_of(
        byte_level(), listing(_FRAME, token("<|User|>", rstrip=True), token("<fill>", lstrip=True))
    ),
    "named tokens": folder_of(
        byte_level(), {"pad_token": "<fill>", "extra_special_tokens": {"eoi_token": "<|frame|>"}}
    ),
    "older files": folder_of(
        byte_level(),
        special_tokens_map={"bos_token": token("<|frame|>"), "eos_token": "<unk>"},
        added_tokens={"<fill>": 327, "<|frame|>": 326},
    ),
    "an outdated map": folder_of(byte_level(), listing(), special_tokens_map={"bos_token": "</s>"}),
    "SentencePiece": folder_of(_LLAMA_2),
    "Llama class": folder_of(_LLAMA_2, _LLAMA | {"legacy": False}),
    "Llama class, legacy": folder_of(_LLAMA_2, _LLAMA | {"legacy": True} | listing(_FRAME)),
    "Llama class without a prefix": folder_of(_LLAMA_2, _LLAMA | {"add_prefix_space": False}),
    "Mistral": folder_of(_LLAMA_2, _LLAMA | {"legacy": False}, "mistral"),
    "Metaspace with markers": folder_of(adding(sentencepiece(pre_tokenizer=METASPACE), *_MARKED)),
    "Gemma": folder_of(sentencepiece(False, normalizer=LEGACY), (), "gemma3_text"),
    "Unigram": folder_of(unigram(), {"clean_up_tokenization_spaces": True}),
}

_ALL = "{% for m in messages %}{{ m.content }}{% endfor %}"
TEMPLATES = {
    "turns": "{% for m in messages %}"
    "{{ bos_token + m['role'] + '\n' + m['content'] + eos_token }}\n"
    "{% endfor %}{% if add_generation_prompt %}<s>assistant\n{% endif %}",
    "markers": "{{ bos_token }}{% for m in messages %}"
    "{{ '<|' + ('Bot' if m.role == 'assistant' else 'User') + '|>' }} {{ m.content | trim }}"
    "{% endfor %}{% if add_generation_prompt %}<|Bot|><think>{% endif %}",
    "reasoning": "{% for m in messages %}{% if m.role == 'assistant' %}{{ m.thinking }}"
    "{{ m.reasoning_content is defined }}{{ m.content.split('</think>')[-1].lstrip() }}"
    "<think></think>"
    "{% else %}{{ m.content }}{% endif %}</s>{% endfor %}{{ eoi_token }}{{ pad_token }}",
    "no tools": "{% if tools is none %}plain{% else %}armed{% endif %}"
    "{% if documents is none %}plain{% else %}armed{% endif %}" + _ALL,
    "JSON": "{{ messages | tojson(false, 2) }}"
    "{{ messages[0] | tojson(true, none, (',', ':'), true) }}"
    "{{ messages[-1].content | tojson(indent=1) }}",
    "dates": "{{ strftime_now(format='%%d') }}{{ strftime_now('%Y') | length }}" + _ALL,
    "control flow": "{% macro say(text) %}\n  [{{ text | upper }}]\n{% endmacro %}\n"
    "{% set seen = namespace(count=0) %}\n{% for m in messages[::-1] %}\n"
    "  {% if m.role == 'system' %}{{ m.content }}{% continue %}{% endif %}\n"
    "  {% set seen.count = seen.count + 1 %}\n"
    "  {%- generation %}{{ say(m.content) }}{% endgeneration -%}\n"
    "  {% if loop.last %}{% break %}{% endif %}\n{% endfor %}\n{{ seen.count }}\n",
    "text or parts": "{% for m in messages %}<s>{% if m.content is string %}{{ m.content }}"
    "{% else %}"
    "{% for part in m.content %}({{ part.text }}){% endfor %}{% endif %}{% endfor %}",
}
_PIECES = (
    "ab",
    " ab",
    " t",
    "12",
    "1234",
    " ",
    "   ",
    "\n",
    "\n\n",
    "é",
    "e\u0301",
    "🌞",
    " .",
    "'S",
)

# The families, and the types of the configs that hold one as their `text_config`.
MODEL_TYPES = [
    *("llama", "mistral", "mistral3", "mixtral", "gpt_oss", "phi3", "smollm3"),
    *("qwen2", "qwen3", "qwen3_moe", "qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"),
    *("gemma3", "gemma3_text", "gemma4", "gemma4_text", "idefics3", "smolvlm", "llava"),
    *("granite", "granitemoe", "granitemoehybrid"),
    *("nemotron_h", "lfm2", "glm4_moe", "qwen3_next", "ministral3"),
    *("gemma4_unified", "gemma4_unified_text"),
]
# Whether each class is for byte-level vocabularies. The last two take any.
CLASSES = {
    "LlamaTokenizerFast": False,
    "CodeLlamaTokenizer": False,
    "GemmaTokenizer": False,
    "GPT2Tokenizer": True,
    "Qwen2Tokenizer": True,
    "Qwen3_5Tokenizer": True,
    "PreTrainedTokenizerFast": None,
    None: None,
}
# Every class makes other ids of this.
TELLING = "ab<s>ab 12 1234\n\n(ab q\u0301 e\u0301<|frame|> t"


def class_cases(model_type):
    """Folders by name, for each class and each kind of vocabulary that it can have."""
    marks = byte_level()
    marks["model"]["vocab"] |= {"qÌ": 326, "(ab": 327}
    marks["model"]["merges"] += [["q", "Ì"], ["(", "ab"]]
    for name, is_byte_level in CLASSES.items():
        for kind, description in (True, marks), (False, _LLAMA_2):
            config = {"tokenizer_class": name, "additional_special_tokens": ["<|frame|>"]}
            files = folder_of(adding(description, token("<|frame|>")), config, model_type)
            if is_byte_level in (kind, None):
                yield f"{name} {kind}", files
            if name == "GPT2Tokenizer" and kind:
                code = {"auto_map": {"AutoTokenizer": ["own.Own", None]}}
                yield "with code", folder_of(description, config | code, model_type)


def write_folder(path, files, template=None):
    path.mkdir(exist_ok=True)
    for name, value in files.items():
        if name == "tokenizer_config" and template is not None:
            value = value | {"chat_template": template}
        (path / f"{name}.json").write_text(json.dumps(value))
    return path


def _text(dice, *more):
    return "".join(dice.choices([*_PIECES, *more], k=dice.randint(0, 6)))


def _conversation(dice, template):
    messages = [{"role": "system", "content": _text(dice)}] * dice.randint(0, 1)
    for _ in range(dice.randint(0, 2)):
        messages.append({"role": "user", "content": _text(dice, "<"), "name": None})
        thought = dice.choice(["", f"<think>{_text(dice)}</think>", f"{_text(dice)}\n</think>"])
        answer = {"role": "assistant", "content": thought + _text(dice, "<think>")}
        messages.append(answer | dice.choice([{}, {"reasoning": _text(dice)}]))
    content = _text(dice)
    if template == "text or parts" and dice.random() < 0.7:
        content = [{"type": "text", "text": text} for text in (content, _text(dice))]
    return [*messages, {"role": "user", "content": content}]


def cases(name, rounds):
    """A folder's inputs: conversations by template, texts to encode, and ids to decode."""
    dice = random.Random(name)
    spellings = *SPECIALS, *MARKERS, "<|frame|>", "<fill>", "<|endoftext|>"
    chats = {t: [_conversation(dice, t) for _ in range(rounds)] for t in TEMPLATES}
    texts = ["left<s>right", "<|frame|>", *(_text(dice, *spellings) for _ in range(6 * rounds))]
    ids = [dice.choices(range(340), k=dice.randint(1, 8)) for _ in range(4 * rounds)]
    return chats, texts, ids
