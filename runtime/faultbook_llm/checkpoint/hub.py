"""Downloads from the Hugging Face hub. A model that is whole in its cache needs no network."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Self

from faultbook_errors import (
    CheckpointIo,
    CheckpointNotFound,
    FaultbookError,
    HubAccessDenied,
    HubUnreachable,
)

from .container import METADATA, Container, Folder
from .gguf.container import Gguf, RemoteGguf, splits
from .gguf.header import Header, parse_header
from .shards import SINGLE, gguf_models, indexed_shards, unindexed_weights

logger = logging.getLogger(__name__)

_WORD = r"\w[\w.+-]*"
_PATH = rf"{_WORD}(?:/{_WORD})*"
NAME = re.compile(rf"({_WORD}/{_WORD})(?:@({_PATH}))?(?::({_PATH})/?)?", re.ASCII)


@dataclass(frozen=True)
class HubModel:
    """`owner/name@revision:part`, where a part is a subfolder, a GGUF file or its quantization."""

    name: str
    repository: str
    revision: str
    part: str

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = NAME.fullmatch(name)
        return found and cls(name, found[1], found[2] or "main", found[3] or "")

    def fetch_metadata(self) -> Container:
        if cached := self._cached():
            return cached
        present = self._list_files()
        if self._within("config.json") in present:
            folder = self._download(self._within("config.json")).parent
            self._at(folder)._fetch_missing(folder, present)
            return Folder(folder)
        if len(chosen := self._ggufs(present)) == 1:
            return RemoteGguf(Path(self.repository, chosen[0]), self._fetch_header)
        if models := chosen or gguf_models(present):
            raise CheckpointNotFound.ChooseGguf(self.name, ", ".join(models))
        raise CheckpointNotFound.NoConfigOnHub(self.name)

    def fetch_weights(self, container: Container, progress: bool) -> Container:
        if isinstance(container, Gguf):
            first, *others = map(str, splits(container.path.relative_to(self.repository)))
            path = self._download(first, progress)
            pinned = replace(self, revision=path.parents[first.count("/")].name)
            for file in others:
                pinned._download(file, progress)
            return Gguf(path)
        pinned, prefix = self._at(container.path), self._within("")
        present = [f.removeprefix(prefix) for f in pinned._list_files() if f.startswith(prefix)]
        whole = [SINGLE] if SINGLE in present else []
        wanted = whole or indexed_shards(container.path) or unindexed_weights(present)
        if not wanted or not set(wanted) <= set(present):
            raise CheckpointNotFound.NoWeightsOnHub(self.name)
        for file in wanted:
            pinned._download(self._within(file), progress)
        return container

    def _within(self, file: str) -> str:
        return f"{self.part}/{file}" if self.part else file

    def _snapshot(self, folder: Path) -> Path:
        return (folder / "file").parents[len(PurePosixPath(self.part).parts)]

    def _at(self, folder: Path) -> Self:
        """A snapshot is named after its commit, from which all other files must come too."""
        return replace(self, revision=self._snapshot(folder).name)

    def _ggufs(self, files: list[str]) -> list[str]:
        """The models that the part can mean. Of `x-Q4_0` and `x-UD-Q4_0`, it means the first."""
        models = gguf_models(files) if self.part else []
        if self.part in models:
            return [self.part]
        tag = re.compile(rf"(.*[-._/]|){re.escape(self.part)}(-[0-9]+-of-[0-9]+)?\.gguf", re.I)
        tagged = {file: found[1] for file in models if (found := tag.fullmatch(file))}
        shortest = min(tagged.values(), key=len, default="")
        if all(start.startswith(shortest) for start in tagged.values()):
            return [file for file, start in tagged.items() if start == shortest]
        return list(tagged)

    def _cached(self) -> Container | None:
        """Follows the cache's documented layout, as the hub's client is slow to import."""
        from huggingface_hub.constants import HF_HUB_CACHE

        root = Path(HF_HUB_CACHE, "--".join(["models", *self.repository.split("/")]))
        try:
            reference = root / "refs" / self.revision
            commit = reference.read_text().strip() if reference.exists() else self.revision
            snapshot = root / "snapshots" / commit
            files = [str(path.relative_to(snapshot)) for path in snapshot.rglob("*")]
        except (OSError, ValueError):
            return None
        folder = Folder(snapshot / self.part)
        if self._within("config.json") in files and folder.has_weights:
            self._at(folder.path)._complete(folder.path)
            return folder
        chosen = [Gguf(snapshot / file) for file in self._ggufs(files)]
        return chosen[0] if len(chosen) == 1 and chosen[0].has_weights else None

    def _complete(self, folder: Path) -> None:
        """Fetch what an interrupted download left out. Without the hub, the cache has to do."""
        from huggingface_hub.constants import HF_HUB_OFFLINE

        if HF_HUB_OFFLINE or not self._unaccounted(folder):
            return
        from huggingface_hub import file_exists

        try:
            with _explained(self.name):
                # Unlike the listing, this request has a time limit.
                file_exists(self.repository, self._within("config.json"), revision=self.revision)
            self._fetch_missing(folder, self._list_files())
        except (HubUnreachable, HubAccessDenied, CheckpointNotFound) as error:
            logger.warning(
                "using the cached %s, which may lack files, as the hub cannot be asked (%s). "
                "Set HF_HUB_OFFLINE=1 not to try.",
                self.name,
                type(error).__name__,
            )

    def _absence_marker(self, folder: Path, file: str) -> Path:
        """Where the hub's cache records that a revision has no such file."""
        snapshot = self._snapshot(folder)
        return snapshot.parents[1] / ".no_exist" / snapshot.name / self._within(file)

    def _unaccounted(self, folder: Path) -> list[str]:
        absent = [file for file in METADATA if not (folder / file).exists()]
        return [file for file in absent if not self._absence_marker(folder, file).exists()]

    def _fetch_missing(self, folder: Path, present: list[str]) -> None:
        for file in self._unaccounted(folder):
            if self._within(file) in present:
                self._download(self._within(file))
                continue
            marker = self._absence_marker(folder, file)
            try:
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
            except OSError as error:
                logger.debug("the hub will be asked for %s again: %s", file, error)

    def _list_files(self) -> list[str]:
        from huggingface_hub import list_repo_files

        with _explained(self.name):
            return list_repo_files(self.repository, revision=self.revision)

    def _download(self, file: str, progress: bool = False) -> Path:
        from huggingface_hub import hf_hub_download

        with _explained(self.name), _progress_bars(progress):
            return Path(hf_hub_download(self.repository, file, revision=self.revision))

    def _fetch_header(self, path: Path) -> Header:
        return parse_header(path, partial(self._read, str(path.relative_to(self.repository))))

    def _read(self, file: str, at: int, count: int) -> bytes:
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import (  # type: ignore[attr-defined]
            build_hf_headers,
            hf_raise_for_status,
        )

        with _explained(self.name):
            url = hf_hub_url(self.repository, file, revision=self.revision)
            headers = build_hf_headers() | {"Range": f"bytes={at}-{at + count - 1}"}
            response = get_session().get(url, headers=headers, timeout=60)
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            hf_raise_for_status(response)
            whole = response.status_code != HTTPStatus.PARTIAL_CONTENT
            return bytes(response.content[at:] if whole else response.content)


@contextmanager
def _progress_bars(wanted: bool) -> Iterator[None]:
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    hide = not wanted and not are_progress_bars_disabled()
    if hide:
        disable_progress_bars()
    try:
        yield
    finally:
        if hide:
            enable_progress_bars()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise HubAccessDenied(name) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise _unknown(name) from error
    except errors.RevisionNotFoundError as error:
        raise CheckpointNotFound.NoRevision(name) from error
    except errors.OfflineModeIsEnabled as error:
        raise HubUnreachable.Offline(name) from error
    except Exception as error:
        raise _other_failure(name, error) from error


def _unknown(name: str) -> CheckpointNotFound:
    return CheckpointNotFound.NotOnHub(name)


def _other_failure(name: str, error: Exception) -> FaultbookError:
    """The client's network errors differ with the HTTP library that its version uses."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status == 404:
        return _unknown(name)
    if status in (401, 403):
        return HubAccessDenied(name)
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return CheckpointIo(error, path=str(error.filename or name))
    return HubUnreachable(name, str(error).strip().partition("\n")[0] or type(error).__name__)
