"""OpenAI's embeddings."""

import base64
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from faultbook_errors import InvalidRequest

from .. import failures
from ..bodies import Body, Items, TextOr
from ..encoding import MAX_TEXTS, Encoding, Row
from ..served import Context
from ..tasks import Json, Task, Usage, encoded, unclosed


class EmbeddingsRequest(Body):
    path, purpose = "/v1/embeddings", "embed"
    errors = failures.PROMPT + failures.MODEL
    answer: ClassVar[Json] = {
        "object": "list",
        "model": str,
        "data": [{"object": "embedding", "index": int, "embedding": ([float], str)}],
        "usage": {"prompt_tokens": int, "total_tokens": int},
    }

    input: TextOr[Annotated[Items[str], Field(min_length=1, max_length=MAX_TEXTS)]]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    prompt_name: str | None = None
    truncate: bool = False

    @field_validator("input", mode="wrap")
    @classmethod
    def _not_token_ids(cls, given: Any, validate: Any) -> Any:
        """Clients make these with OpenAI's tokenizer, so to our model they would be nonsense."""
        if isinstance(given, list) and given and isinstance(given[0], int | list):
            raise InvalidRequest.NotTexts("input")
        return validate(given)

    def read(self, context: Context) -> Task:
        frontend = context.served.frontend
        texts = [self.input] if isinstance(self.input, str) else self.input
        passages = frontend.texts(texts, self.prompt_name, self.truncate)
        if self.dimensions not in (None, frontend.width):
            raise InvalidRequest.Dimensions("dimensions", frontend.width)

        def write(items: list[bytes], usage: Usage) -> Iterator[bytes]:
            used = {"prompt_tokens": usage.prompt, "total_tokens": usage.prompt}
            yield unclosed({"object": "list", "model": context.served.name, "usage": used})
            yield from (b', "data": [', *items, b"]}")

        convert = partial(_item, packed=self.encoding_format == "base64")
        return Encoding(context, passages, convert, write)


def _item(index: int, row: Row, packed: bool) -> bytes:
    vector = base64.b64encode(row.astype("<f4").tobytes()).decode() if packed else row.tolist()
    item = {"object": "embedding", "index": index, "embedding": vector}
    return (b", " if index else b"") + encoded(item)
