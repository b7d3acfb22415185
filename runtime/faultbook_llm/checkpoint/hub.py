"""Downloads from the Hugging Face hub. A model that is whole in its cache needs no network."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any, Self

from faultbook_errors import (
    CheckpointIo,
    CheckpointNotFound,
    FaultbookError,
    HubAccessDenied,
    HubUnreachable,
)

from .container import COMPANIONS, METADATA, Container, Folder
from .gguf.container import Gguf, RemoteGguf, splits
from .gguf.header import Header, parse_header
from .shards import SINGLE, gguf_models, has_adapter, indexed_shards, unindexed_weights

logger = logging.getLogger(__name__)

# A file's times may lag the clock by this many seconds.
_CLOCK_TICK = 0.05
_RETRIED = (408, 429, 500, 502, 503, 504)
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
        own = self._own(present)
        if has_adapter(own):
            raise CheckpointNotFound.UnmergedAdapter(self.name)
        # A repository of GGUF files may have a config.json too.
        is_gguf = gguf_models(own) and not any(file.endswith(".safetensors") for file in own)
        if "config.json" in own and not is_gguf:
            folder = self._download(self._within("config.json")).parent
            self._at(folder)._fetch_missing(folder, own)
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
        pinned = self._at(container.path)
        present = self._own(pinned._list_files())
        whole = [SINGLE] if SINGLE in present else []
        wanted = whole or indexed_shards(container.path) or unindexed_weights(present)
        if not wanted or not set(wanted) <= set(present):
            raise CheckpointNotFound.NoWeightsOnHub(self.name)
        for file in wanted:
            pinned._download(self._within(file), progress)
        return container

    def _within(self, file: str) -> str:
        return f"{self.part}/{file}" if self.part else file

    def _own(self, files: list[str]) -> list[str]:
        prefix = self._within("")
        return [file.removeprefix(prefix) for file in files if file.startswith(prefix)]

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
            files = [
                str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.exists()
            ]
        except (OSError, ValueError):
            return None
        folder = Folder(snapshot / self.part)
        if has_adapter(self._own(files)):
            raise CheckpointNotFound.UnmergedAdapter(self.name)
        if self._within("config.json") in files and folder.has_weights:
            self._at(folder.path)._complete(folder.path)
            return folder
        chosen = self._ggufs(files)
        if len(chosen) != 1 or not (cached := Gguf(snapshot / chosen[0])).has_weights:
            return None
        return cached if self._is_meant(chosen[0]) else None

    def _is_meant(self, file: str) -> bool:
        """Whether the hub has no file that fits the part better than this cached one.

        A rival's name is shorter, so there is none unless this one has a word to spare, like `UD`.
        """
        stem = PurePosixPath(file).name.lower().rpartition(self.part.lower())[0]
        words = re.findall("[a-z0-9]+", stem)
        if len(words) < 2 or words[-1] in re.findall("[a-z0-9]+", self.repository.lower()):
            return True
        return (present := self._listing_if_reachable()) is None or self._ggufs(present) == [file]

    def _complete(self, folder: Path) -> None:
        """Fetch what an interrupted download left out. Without the hub, the cache has to do."""
        if self._unaccounted(folder) and (present := self._listing_if_reachable()) is not None:
            self._fetch_missing(folder, self._own(present))

    def _listing_if_reachable(self) -> list[str] | None:
        from huggingface_hub.constants import HF_HUB_OFFLINE

        if HF_HUB_OFFLINE:
            return None
        from huggingface_hub import file_exists

        try:
            # Unlike the listing, this request has a time limit. A mirror raises for "no".
            with suppress(CheckpointNotFound), _explained(self.name):
                file_exists(self.repository, self._within("config.json"), revision=self.revision)
            return self._list_files()
        except (HubUnreachable, HubAccessDenied, CheckpointNotFound) as error:
            logger.warning(
                "using the cached %s, which may lack files, as the hub cannot be asked (%s). "
                "Set HF_HUB_OFFLINE=1 not to try.",
                self.name,
                type(error).__name__,
            )
            return None

    def _absence_marker(self, folder: Path, file: str) -> Path:
        """Where the hub's cache records that a revision has no such file."""
        snapshot = self._snapshot(folder)
        return snapshot.parents[1] / ".no_exist" / snapshot.name / self._within(file)

    def _unaccounted(self, folder: Path) -> list[str]:
        absent = [file for file in METADATA if not (folder / file).exists()]
        return [file for file in absent if not self._absence_marker(folder, file).exists()]

    def _fetch_missing(self, folder: Path, present: list[str]) -> None:
        for file in [*self._unaccounted(folder), *filter(COMPANIONS.fullmatch, present)]:
            if file in present:
                self._download(self._within(file))
                continue
            # The client would write this only if told so in a header, which mirrors leave out.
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
        from huggingface_hub.utils.tqdm import tqdm

        class Hidden(tqdm):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

        bar, began = None if progress else Hidden, time.time() - _CLOCK_TICK
        fetch = partial(
            hf_hub_download, self.repository, file, revision=self.revision, tqdm_class=bar
        )
        with _explained(self.name):
            path = Path(fetch())
            # Deleting a damaged file deletes only a link, which the client makes again.
            is_relinked = (
                path.is_symlink() and path.stat().st_mtime < began <= path.lstat().st_mtime
            )
            return Path(fetch(force_download=True)) if is_relinked and _is_damaged(path) else path

    def _fetch_header(self, path: Path) -> Header:
        return parse_header(path, partial(self._read, str(path.relative_to(self.repository))))

    def _read(self, file: str, at: int, count: int) -> bytes:
        from huggingface_hub import hf_hub_url
        from huggingface_hub.utils import (  # type: ignore[attr-defined]
            build_hf_headers,
            hf_raise_for_status,
            http_backoff,
        )

        with _explained(self.name):
            url = hf_hub_url(self.repository, file, revision=self.revision)
            headers = build_hf_headers() | {"Range": f"bytes={at}-{at + count - 1}"}
            response = http_backoff(
                "GET", url, headers=headers, timeout=60, retry_on_status_codes=_RETRIED
            )
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            hf_raise_for_status(response)
            whole = response.status_code != HTTPStatus.PARTIAL_CONTENT
            return bytes(response.content[at:] if whole else response.content)


def _is_damaged(link: Path) -> bool:
    """A blob is named after its SHA-256, or a small one after its hash in Git."""
    name, size = link.readlink().name, link.stat().st_size
    start = partial(hashlib.sha1, b"blob %d\0" % size) if len(name) == 40 else hashlib.sha256
    with link.open("rb") as file:
        return hashlib.file_digest(file, start).hexdigest() != name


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
    # A download's error only says that the file is not cached. Its cause has the hub's answer.
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    status = getattr(response, "status_code", None)
    if status == 404:
        return _unknown(name)
    if status in (401, 403):
        return HubAccessDenied(name)
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return CheckpointIo(error, path=str(error.filename or name))
    return HubUnreachable(name, str(error).strip().partition("\n")[0] or type(error).__name__)
