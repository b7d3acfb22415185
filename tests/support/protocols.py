"""One request to generate, as each protocol spells it."""

ROUTES = "/v1/completions", "/v1/chat/completions", "/v1/responses", "/v1/messages"


def asking(route, text, limit, **more):
    messages = [{"role": "user", "content": text}]
    return more | {
        "/v1/completions": {"prompt": text, "max_tokens": limit},
        "/v1/responses": {"input": messages, "max_output_tokens": limit},
    }.get(route, {"messages": messages, "max_tokens": limit})


def text_in(event):
    """The text that an event of any protocol adds to the answer."""
    match event:
        case {"choices": [{"text": text} | {"delta": {"content": text}}]}:
            return text
        case {"type": "response.output_text.delta", "delta": text} | {"delta": {"text": text}}:
            return text
    return ""
