"""Reranking, as Cohere's, Jina's and vLLM's clients ask for it."""

import secrets
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import Field

from .. import failures
from ..bodies import Body, Items, Strict, TextOr
from ..encoding import MAX_TEXTS, Encoding
from ..served import Context
from ..tasks import Json, Task, Usage, encoded


class _Document(Strict):
    text: str


class RerankRequest(Body):
    path, purpose = "/v1/rerank", "rerank"
    errors = failures.PROMPT + failures.MODEL
    answer: ClassVar[Json] = {
        "id": str,
        "model": str,
        "results": [{"index": int, "relevance_score": float, "document?": {"text": str}}],
        "usage": {"prompt_tokens": int, "total_tokens": int},
    }

    query: str
    documents: Annotated[Items[TextOr[_Document]], Field(max_length=MAX_TEXTS)]
    top_n: Annotated[int, Field(ge=1)] | None = None
    return_documents: bool = False
    truncate: bool = False

    def read(self, context: Context) -> Task:
        texts = [each if isinstance(each, str) else each.text for each in self.documents]
        passages = context.served.frontend.pairs(self.query, texts, self.truncate)
        # Only what the answer needs outlives the body.
        top_n, shown = self.top_n, texts if self.return_documents else None

        def write(scores: list[float], usage: Usage) -> Iterator[bytes]:
            best = sorted(range(len(scores)), key=lambda index: -scores[index])[:top_n]
            results = [
                {"index": index, "relevance_score": scores[index]}
                | ({"document": {"text": shown[index]}} if shown else {})
                for index in best
            ]
            used = {"prompt_tokens": usage.prompt, "total_tokens": usage.prompt}
            head = {"id": f"rerank-{secrets.token_hex(12)}", "model": context.served.name}
            yield encoded(head | {"results": results, "usage": used})

        task = Encoding(context, passages, lambda _, row: float(row[0]), write)
        task.kept_bytes += sum(map(len, shown or ()))
        return task
