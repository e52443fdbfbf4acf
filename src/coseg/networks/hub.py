"""Downloading model files from the Hugging Face Hub. The client is imported only when it is needed."""

import atexit
import hashlib
import logging
import os
import re
import shutil
import tempfile
from functools import cache
from http import HTTPStatus
from pathlib import Path

_MAX_TIMEOUT_SECONDS = 24 * 60 * 60
"""The HTTP client passes its connect timeout to `poll`, which overflows at 2**31 ms (25 days)."""

_ACCESS_DENIED_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
"""Mirrors differ in how they answer an anonymous request for a private repository."""

_temporary_files: dict[tuple[str, str], Path] = {}
"""Downloads that the hub's cache could not store, by repository id and file name."""

logger = logging.getLogger(__name__)


def fetch_file(repo_id: str, filename: str, revision: str | None, *, force: bool = False) -> Path:
    """Return the path of a repository's file, downloading it if it is not cached or if `force` is set."""
    _configure_client()
    from huggingface_hub import constants, try_to_load_from_cache

    if not force:
        cached = _temporary_files.get((repo_id, filename)) or try_to_load_from_cache(
            repo_id, filename, revision=revision
        )
        if isinstance(cached, str | Path):
            return Path(cached)
    # The Xet protocol needs a cache of its own. Plain HTTP does not.
    if not constants.HF_HUB_DISABLE_XET and not _is_writable(Path(constants.HF_XET_CACHE)):
        constants.HF_HUB_DISABLE_XET = True
    if _is_writable(Path(constants.HF_HUB_CACHE)):
        return _download_file(repo_id, filename, revision, None, force)
    path = _download_file(repo_id, filename, revision, _get_temporary_cache(), force)
    _temporary_files[repo_id, filename] = path
    return path


def is_temporary(path: Path) -> bool:
    """Whether `path`, a result of `fetch_file`, is deleted when the process exits."""
    return path in _temporary_files.values()


def verify_checksum(path: Path) -> None:
    """Raise `ValueError` if a result of `fetch_file` differs from the SHA-256 that the hub published.

    The hub's cache links each large file to a blob that is named by its SHA-256. Small files, and caches on
    file systems without symbolic links, record no such checksum.
    """
    if path.is_symlink() and re.fullmatch("[0-9a-f]{64}", expected := path.readlink().name):
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                raise ValueError(f"{path.name} does not match its SHA-256")


def _configure_client() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants

    # The variable is read on import, which the calling program may have done already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # These override the `etag_timeout` argument, so they cannot be limited for one call.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)


def _download_file(
    repo_id: str, filename: str, revision: str | None, cache_directory: Path | None, force: bool
) -> Path:
    """Send the user's token only if the hub asks for it, so that an expired one cannot block public files."""
    from huggingface_hub import get_token, hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    def download(token: bool | None) -> Path:
        return Path(
            hf_hub_download(
                repo_id,
                filename,
                revision=revision,
                cache_dir=cache_directory,
                force_download=force,
                token=token,
            )
        )

    try:
        return download(token=False)
    except (HfHubHTTPError, ValueError) as error:
        # With `force_download`, the HTTP error is the cause of a ValueError.
        http_error = error.__cause__ if not isinstance(error, HfHubHTTPError) else error
        is_unauthorized = (
            isinstance(http_error, HfHubHTTPError)
            and http_error.response.status_code in _ACCESS_DENIED_STATUSES
        )
        if not (is_unauthorized and get_token()):
            raise
    return download(token=None)


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True


@cache
def _get_temporary_cache() -> Path:
    """A directory with a random name and mode 0700, in which no other user can substitute weights."""
    logger.info("The Hugging Face cache is not writable. Set HF_HOME to keep downloads between runs.")
    directory = Path(tempfile.mkdtemp(prefix="coseg-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory
