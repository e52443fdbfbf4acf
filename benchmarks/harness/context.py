"""The argument of every benchmark."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import coseg
from benchmarks.datasets.layout import get_mask_directory, list_paths


@dataclass(frozen=True)
class Context:
    data_directory: Path
    scratch_directory: Path
    limit: int | None = None

    def apply_limit[Item](self, items: Iterable[Item]) -> list[Item]:
        """Return all `items`, or the first `limit` in a trial run."""
        return list(items)[: self.limit]

    def get_group(self, dataset: str, name: str) -> Path:
        return self.data_directory / dataset / "images" / name

    def list_all_groups(self, dataset: str) -> list[Path]:
        """Return the image directories of `dataset`, regardless of `limit`."""
        return list_paths(self.data_directory / dataset / "images")

    def list_groups(self, dataset: str) -> list[Path]:
        return self.apply_limit(self.list_all_groups(dataset))

    def create_directory(self) -> Path:
        """Return an empty directory, which is deleted when the benchmark ends."""
        return Path(tempfile.mkdtemp(dir=self.scratch_directory))

    def run_and_score(self, group: Path, **options: Any) -> tuple[coseg.Run, coseg.Scores]:
        """Call `coseg.run` on `group` with an empty output directory, and score it against the true masks."""
        with tempfile.TemporaryDirectory(dir=self.scratch_directory) as output_directory:
            run = coseg.run(group, output_directory, **options)
            return run, coseg.score(output_directory, get_mask_directory(group))
