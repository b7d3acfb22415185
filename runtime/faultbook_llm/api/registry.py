"""Finds models by name and sessions by id, for a program that serves many of each."""

import reprlib
import threading
from collections.abc import Sequence
from contextlib import ExitStack

from faultbook_errors import InvalidSetting, InvalidState

from ..text.messages import Message
from .closing import Closing
from .model import Model
from .session import Session


class Registry(Closing):
    """Owns what is put in it: removing a model closes it and its sessions. Safe across threads."""

    def __init__(self) -> None:
        self._models: dict[str, Model] = {}
        self._sessions: dict[str, Session] = {}
        self._closed = False
        self._lock = threading.RLock()

    @property
    def names(self) -> list[str]:
        return list(self._models)

    def add_model(self, name: str, model: Model) -> Model:
        _check_key(name)
        if not isinstance(model, Model):
            raise InvalidSetting.NotModel(reprlib.repr(model))
        with self._lock:
            if self._closed:
                raise InvalidState.Closed("registry")
            if name in self._models:
                raise InvalidState.NameTaken(repr(name))
            self._models[name] = model
            return model

    def model(self, name: str) -> Model:
        _check_key(name)
        if (model := self._models.get(name)) is None:
            raise InvalidState.UnknownModel(repr(name), str(self.names))
        return model

    def remove_model(self, name: str) -> None:
        with self._lock:
            model = self.model(name)
            del self._models[name]
            for session in [s for s in self._sessions.values() if s._model is model]:
                self.close_session(session.id)
        model.close()

    def open_session(self, name: str, messages: Sequence[Message] = ()) -> Session:
        with self._lock:
            session = self.model(name).session(messages)
            self._sessions[session.id] = session
            return session

    def session(self, session_id: str) -> Session:
        _check_key(session_id)
        if (session := self._sessions.get(session_id)) is None:
            raise InvalidState.UnknownSession(repr(session_id))
        return session

    def close_session(self, session_id: str) -> None:
        with self._lock:
            self.session(session_id).close()
            del self._sessions[session_id]

    def close(self) -> None:
        # One model's failure to close must not leave the others open.
        with self._lock, ExitStack() as stack:
            self._closed = True
            for name in self._models:
                stack.callback(self.remove_model, name)


def _check_key(key: object) -> None:
    try:
        hash(key)
    except TypeError as error:
        raise InvalidSetting.NotKey(reprlib.repr(key)) from error
