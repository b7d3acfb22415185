"""A tiny model that can be made to reason and to call tools."""

from .checkpoints import byte_tokenizer

TEMPLATE = (
    "{% if tools %}<s>tools\n{{ tools | tojson }} Answer in <tool_call> tags.</s>{% endif %}"
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    "</s>{% endfor %}{% if add_generation_prompt %}<s>assistant\n"
    "{% if enable_thinking %}<think>\n{% else %}<think></think>{% endif %}{% endif %}"
)
MARKUP = {"<think>": 316, "</think>": 317, "<tool_call>": 318, "</tool_call>": 319}
CITY = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Oslo", "Lima"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
NOTHING = {"type": "object", "properties": {}, "additionalProperties": False}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "clock", "parameters": NOTHING}},
]
ASKING = [{"role": "user", "content": "Rain?"}]
# Without this the random model would go on calling tools for ever.
ENDS_SOON = {2: 30}


def as_agent(checkpoint):
    tokenizer = byte_tokenizer()
    vocab, flags = tokenizer["model"]["vocab"], tokenizer["added_tokens"][0]
    for text, token in MARKUP.items():
        del vocab[f"w{token - 259}"]
        vocab[text] = token
        tokenizer["added_tokens"].append(flags | {"id": token, "content": text, "special": False})
    folder = checkpoint.with_tokenizer(chat_template=TEMPLATE, eos_token="</s>")
    return folder.write("tokenizer.json", tokenizer)
