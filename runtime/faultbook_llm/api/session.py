"""A conversation of several turns."""

import secrets
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from faultbook_errors import InvalidState

from .._extras import needs_extra
from ..request.sampling import Sampling
from ..text.messages import Message
from .closing import Closing
from .stream import Stream
from .transcript import Completion

Content = str | Sequence[Mapping[str, Any]]


class Chats(Protocol):
    """What a session needs of its `Model`."""

    def stream_chat(self, messages: Sequence[Message], sampling: Sampling | None) -> Stream: ...


class Session(Closing):
    """What `Model.session` returns. Each turn finds the earlier ones in the prefix cache.

    It holds no pages between turns, so idle sessions never keep a request waiting.
    """

    def __init__(self, model: Chats, messages: Sequence[Message]) -> None:
        self.id = secrets.token_hex(16)
        self._model = model
        self._messages = list(map(_snapshot, messages))
        self._closed = False
        # This lock is held from a question to the end of its answer.
        self._turn = threading.Lock()
        self._stream: weakref.ref[Stream] | None = None

    @property
    def messages(self) -> list[Message]:
        return list(self._messages)

    def send(self, content: Content, sampling: Sampling | None = None) -> Completion:
        """Answer the user's next message: text, or a list of text and image parts."""
        return self.stream(content, sampling).result()

    def stream(self, content: Content, sampling: Sampling | None = None) -> Stream:
        """An answer that is closed early is kept as far as it was read. A failed one is not."""
        if self._closed:
            raise InvalidState.Closed("session")
        question = _snapshot({"role": "user", "content": content})
        if not self._turn.acquire(blocking=False):
            raise InvalidState.Answering()

        def end_turn(answer: str | None) -> None:
            if answer is not None:
                self._messages += [question, {"role": "assistant", "content": answer}]
            self._turn.release()

        try:
            stream = self._model.stream_chat([*self._messages, question], sampling)
        except BaseException:
            self._turn.release()
            raise
        stream._on_close.append(end_turn)
        self._stream = weakref.ref(stream)
        return stream

    def close(self) -> None:
        self._closed = True
        if self._stream and (stream := self._stream()):
            stream.close()


def _snapshot(message: Message) -> Message:
    """A copy that does not change with the caller's objects and files."""
    if not isinstance(message.get("content"), list | tuple):
        return dict(message)
    parts = [dict(part) if isinstance(part, Mapping) else part for part in message["content"]]
    pictures = [part for part in parts if isinstance(part, dict) and "image" in part]
    for number, part in enumerate(pictures, 1):
        with needs_extra("vision"):
            from ..text.pictures import keep_picture
        part["image"] = keep_picture(part["image"], number)
    return {**message, "content": parts}
