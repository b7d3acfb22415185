"""Turns text into tokens and back, as vLLM's routes of these names do."""

from typing import ClassVar

from faultbook_errors import InvalidRequest

from ...request.sampling import check_tokens
from .. import failures
from ..bodies import Body, Items
from ..served import Context
from ..tasks import Json
from .chat import Conversation, Messages


class TokenizeRequest(Body, Conversation):
    path = "/tokenize"
    errors = failures.CHAT
    answer: ClassVar[Json] = {"count": int, "max_model_len": int, "tokens": [int]}

    prompt: str | None = None
    add_special_tokens: bool = True
    messages: Messages | None = None

    def read(self, context: Context) -> Json:
        served = context.served
        own = {"prompt", "add_special_tokens"}
        other = own if self.messages else set(Conversation.model_fields)
        if stray := other & self.model_fields_set:
            raise InvalidRequest.Disagrees(min(stray), "messages" if self.messages else "prompt")
        if self.messages:
            ids = served.encode_chat(self.chat(self.messages))
        elif self.prompt is None:
            raise InvalidRequest.Required("prompt")
        else:
            served.check_text("prompt", self.prompt)
            tokenizer = served.frontend.processor.required_tokenizer()
            ids = tokenizer.encode(self.prompt, framed=self.add_special_tokens)
        return {"count": len(ids), "max_model_len": served.model.max_context, "tokens": ids}


class DetokenizeRequest(Body):
    path = "/detokenize"
    errors = failures.BODY
    answer: ClassVar[Json] = {"prompt": str}

    tokens: Items[int]

    def read(self, context: Context) -> Json:
        served = context.served
        if len(self.tokens) > served.text_limit:
            raise InvalidRequest.TooManyItems("tokens", served.text_limit)
        check_tokens(self.tokens, served.model.vocab_size)
        tokenizer = served.frontend.processor.required_tokenizer()
        return {"prompt": tokenizer.decode(self.tokens, specials=True)}
