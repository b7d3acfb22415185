"""Downloads from the Hugging Face hub. A model that is whole in its cache needs no network."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faultbook_errors import (
    CheckpointIo,
    CheckpointNotFound,
    FaultbookError,
    HubAccessDenied,
    HubUnreachable,
)

from .container import METADATA, Folder
from .shards import SINGLE, indexed_shards, unindexed_weights

logger = logging.getLogger(__name__)


def fetch_metadata(name: str) -> Path:
    cached = _cached_snapshot(name)
    if cached and Folder(cached).has_weights:
        _complete(name, cached)
        return cached
    present = _list_files(name, revision=None)
    if "config.json" not in present:
        raise CheckpointNotFound.NoConfigOnHub(name)
    folder = _download(name, "config.json", revision=None).parent
    _fetch_missing(name, folder, present)
    return folder


def fetch_weights(name: str, folder: Path, progress: bool) -> None:
    # A snapshot's folder is named after its commit, so the weights match the config.
    present = _list_files(name, folder.name)
    wanted = [SINGLE] if SINGLE in present else indexed_shards(folder) or unindexed_weights(present)
    if not wanted or not set(wanted) <= set(present):
        raise CheckpointNotFound.NoWeightsOnHub(name)
    for file in wanted:
        _download(name, file, folder.name, progress)


def _complete(name: str, folder: Path) -> None:
    """Fetch what an interrupted download left out. Without the hub, the cache has to do."""
    from huggingface_hub.constants import HF_HUB_OFFLINE

    if HF_HUB_OFFLINE or not _unaccounted(folder):
        return
    from huggingface_hub import file_exists

    try:
        with _explained(name):
            # Unlike the listing, this request has a time limit.
            file_exists(name, "config.json", revision=folder.name)
        _fetch_missing(name, folder, _list_files(name, folder.name))
    except (HubUnreachable, HubAccessDenied, CheckpointNotFound) as error:
        logger.warning(
            "using the cached %s, which may lack files, as the hub cannot be asked (%s). "
            "Set HF_HUB_OFFLINE=1 not to try.",
            name,
            type(error).__name__,
        )


def _absence_marker(folder: Path, file: str) -> Path:
    """Where the hub's cache records that a revision has no such file."""
    return folder.parents[1] / ".no_exist" / folder.name / file


def _unaccounted(folder: Path) -> list[str]:
    return [
        f for f in METADATA if not ((folder / f).exists() or _absence_marker(folder, f).exists())
    ]


def _fetch_missing(name: str, folder: Path, present: list[str]) -> None:
    for file in _unaccounted(folder):
        if file in present:
            _download(name, file, folder.name)
            continue
        marker = _absence_marker(folder, file)
        try:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
        except OSError as error:
            logger.debug("the hub will be asked for %s again: %s", file, error)


def _cached_snapshot(name: str) -> Path | None:
    """Follows the cache's documented layout, as the hub's client is slow to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    try:
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
        return folder if (folder / "config.json").exists() else None
    except (OSError, ValueError):
        return None


def _list_files(name: str, revision: str | None) -> list[str]:
    from huggingface_hub import list_repo_files

    with _explained(name):
        return list_repo_files(name, revision=revision)


def _download(name: str, file: str, revision: str | None, progress: bool = False) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(name), _progress_bars(progress):
        return Path(hf_hub_download(name, file, revision=revision))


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
