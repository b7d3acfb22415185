"""Downloads from the Hugging Face hub. A model that is whole in its cache needs no network."""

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

from .shards import INDEX, SINGLE, indexed_shards

METADATA = [
    "config.json",
    "generation_config.json",
    "hf_quant_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "preprocessor_config.json",
    "processor_config.json",
    INDEX,
]
_ONLY_SAFETENSORS = "GGUF and .bin files are not supported, only safetensors with a config.json"


def has_weights(folder: Path) -> bool:
    return all((folder / name).exists() for name in indexed_shards(folder) or [SINGLE])


def fetch_metadata(name: str) -> Path:
    cached = _cached_snapshot(name)
    if cached and has_weights(cached) and (cached / "tokenizer.json").exists():
        return cached
    try:
        folder = _download(name, METADATA, revision=None, progress=False)
    except HubUnreachable:
        if cached and has_weights(cached):
            return cached
        raise
    if not (folder / "config.json").exists():
        raise CheckpointNotFound(name, f"the repository has no config.json; {_ONLY_SAFETENSORS}")
    return folder


def fetch_weights(name: str, folder: Path, progress: bool) -> None:
    # A snapshot's folder is named after its commit, so the weights match the config.
    _download(name, indexed_shards(folder) or [SINGLE], folder.name, progress)
    if not has_weights(folder):
        raise CheckpointNotFound(name, f"the repository lacks its weights; {_ONLY_SAFETENSORS}")


def _cached_snapshot(name: str) -> Path | None:
    """Follows the cache's documented layout, as the hub's client is slow to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    try:
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
        return folder if (folder / "config.json").exists() else None
    except (OSError, ValueError):
        return None


def _download(name: str, files: list[str], revision: str | None, progress: bool) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    with _explained(name), _progress_bars(progress):
        present = set(list_repo_files(name, revision=revision))
        folder = None
        for file in files:
            if file in present:
                path = Path(hf_hub_download(name, file, revision=revision))
                folder = path.parents[file.count("/")]
                revision = folder.name
    if folder is None:
        raise CheckpointNotFound(name, f"the repository has no {files[0]}; {_ONLY_SAFETENSORS}")
    return folder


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
        raise HubUnreachable(name, "offline mode is enabled") from error
    except Exception as error:
        raise _other_failure(name, error) from error


def _unknown(name: str) -> CheckpointNotFound:
    return CheckpointNotFound(
        name, "there is no such folder, and the hub has no such model, or it is private"
    )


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
