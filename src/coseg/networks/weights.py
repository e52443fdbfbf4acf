"""Locating a network's published files, on disk or on the Hugging Face Hub."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coseg.core.errors import ModelError, is_out_of_memory
from coseg.core.types import FloatArray
from coseg.networks import hub

PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
PIXEL_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
"""The ImageNet statistics with which both networks normalize their input."""

_FILES = ("config.json", "model.safetensors")
_PINNED_REVISIONS = {
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-with-registers-base": "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Weights:
    """A model named by its hub id, or by a directory that contains `config.json` and `model.safetensors`."""

    name: str

    @property
    def fingerprint(self) -> str:
        """Changes when the weights do. For a pinned model it needs neither the files nor the network."""
        if self.name in _PINNED_REVISIONS and not Path(self.name).is_dir():
            return _PINNED_REVISIONS[self.name][:16]
        paths = self._locate_files()
        # A temporary download has a new path in each process. Its directory is named after the commit.
        signatures = [
            path.parent.name if hub.is_temporary(path) else _get_stat_signature(path.resolve())
            for path in paths
        ]
        return hashlib.sha256(ascii(signatures).encode()).hexdigest()[:16]

    def read(self) -> tuple[dict[str, Any], dict[str, FloatArray]]:
        """Return the configuration and the float32 tensors, downloading missing or corrupt hub files."""
        paths = self._locate_files()
        try:
            return self._parse_files(*paths)
        except ModelError as error:
            if Path(self.name).is_dir():
                raise
            logger.info("The cached files of %s are corrupt (%s).", self.name, error.__cause__)
        return self._parse_files(*self._download_files(force=True))

    def _parse_files(
        self, config_path: Path, tensor_path: Path
    ) -> tuple[dict[str, Any], dict[str, FloatArray]]:
        import ml_dtypes  # noqa: F401  Registers bfloat16 with NumPy, where safetensors looks it up by name.
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            if not Path(self.name).is_dir():
                hub.verify_checksum(tensor_path)
            tensors = {
                name: value.astype("float32", copy=False) for name, value in load_file(tensor_path).items()
            }
            return json.loads(config_path.read_bytes()), tensors
        except (SafetensorError, AttributeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                raise MemoryError(f"Cannot load the weights of {self.name}.") from error
            raise ModelError(
                f"The files of {self.name} in {tensor_path.parent} cannot be read ({error}). "
                "Download them again."
            ) from error

    def _locate_files(self) -> list[Path]:
        if not Path(self.name).is_dir():
            return self._download_files()
        for name in _FILES:
            if not Path(self.name, name).is_file():
                raise ModelError(
                    f"The model directory {self.name} has no {name}. It needs {' and '.join(_FILES)}."
                )
        return [Path(self.name, name) for name in _FILES]

    def _download_files(self, force: bool = False) -> list[Path]:
        revision = _PINNED_REVISIONS.get(self.name)
        try:
            return [hub.fetch_file(self.name, name, revision, force=force) for name in _FILES]
        # The hub propagates its HTTP client's errors, whose types share no base and differ between releases.
        except Exception as error:
            if is_out_of_memory(error):
                raise MemoryError(f"Cannot download {self.name}.") from error
            cause = str(error.__cause__ or error).partition("\n")[0]
            state = "is corrupt in" if force else "is not a directory, is not in"
            login = "" if revision else "\nFor a private or gated model, set HF_TOKEN or run `hf auth login`."
            raise ModelError(
                f"The model {self.name} {state} this machine's cache, and could not be "
                f"downloaded ({cause}).\nRun once with an internet connection, or save "
                f"{' and '.join(_FILES)} from the model's page on https://huggingface.co into a directory, "
                f"and pass that directory in place of the model's id.{login}"
            ) from error


def _get_stat_signature(path: Path) -> tuple[Path, int, int]:
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns
