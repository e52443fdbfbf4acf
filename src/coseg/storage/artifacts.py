"""Keeping a task's additional output files, such as parse graphs, in sync with the database."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Protocol

from coseg.core.atomic import delete_partial_files, write_atomically
from coseg.core.digest import compute_digest
from coseg.core.executor import ThreadExecutor
from coseg.core.segmentation import Segmentation
from coseg.storage.backups import back_up_foreign_file, compute_checksum, delete_output_file
from coseg.storage.database import Database
from coseg.storage.layout import OutputLayout, join_relative_path
from coseg.storage.repositories.files import ArtifactRow
from coseg.storage.results import PhotoResult

_BATCH_SIZE = 64


class ArtifactWriter(Protocol):
    """Derives files from each image's segmentation."""

    @property
    def fingerprint(self) -> str:
        """Differs whenever the same segmentation would give other files."""

    def list_paths(self, mask_name: str) -> Sequence[str]:
        """Return the paths of an image's files, relative to the output directory."""

    def encode_files(self, image_name: str, segmentation: Segmentation) -> Sequence[bytes]:
        """Return the contents in the order of `list_paths`. It is called from several threads."""


def sync_artifacts(
    database: Database, layout: OutputLayout, executor: ThreadExecutor, writer: ArtifactWriter | None
) -> None:
    """Write the outdated files of `writer`, and delete every other artifact that coseg has written."""
    recorded = database.files.read_artifacts()
    fingerprints: dict[str, str] = {}
    outdated_ids = []
    for result in database.results.read_images() if writer else ():
        assert writer
        attachments = {name: content.hex() for name, content in result.attachments.items()}
        parts = (writer.fingerprint, result.name, result.revision, result.confidence, attachments)
        expected = dict.fromkeys(writer.list_paths(result.mask_name), compute_digest(*parts))
        fingerprints |= expected
        if not all(
            name in recorded and recorded[name].fingerprint == fingerprint and (layout.root / name).exists()
            for name, fingerprint in expected.items()
        ):
            outdated_ids.append(result.id)
    for directory in (layout.graphs, layout.depth):
        delete_partial_files(directory)
    with database.begin_write():
        for name in recorded.keys() - fingerprints.keys():
            path = join_relative_path(layout.root, name)
            _back_up_modified(layout, path, recorded[name])
            delete_output_file(path, layout.root)
            database.files.delete_artifact(name)

    def write_files(result: PhotoResult) -> dict[str, ArtifactRow]:
        assert writer
        rows, contents = {}, writer.encode_files(result.name, result.segmentation)
        for name, content in zip(writer.list_paths(result.mask_name), contents, strict=True):
            path = join_relative_path(layout.root, name)
            _back_up_modified(layout, path, recorded.get(name), content)
            write_atomically(path, content)
            rows[name] = ArtifactRow(fingerprints[name], compute_checksum(content))
        return rows

    for image_ids in batched(outdated_ids, _BATCH_SIZE, strict=False):
        results = database.results.read_images({"ids": image_ids}, with_masks=True)
        written = list(executor.map(write_files, results, lambda result: result.size[0] * result.size[1]))
        with database.begin_write():
            for rows in written:
                database.files.save_artifacts(rows)


def _back_up_modified(
    layout: OutputLayout, path: Path, row: ArtifactRow | None, content: bytes = b""
) -> None:
    """A row from format version 1 has no checksum, so its file is assumed to be unmodified."""
    if row is None or row.checksum:
        back_up_foreign_file(layout, path, row.checksum if row else "", content)
