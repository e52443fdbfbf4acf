"""Keeping masks/ and instances/ in sync with the database.

Files are written only inside a write transaction, so that two writers cannot leave the older mask on disk.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from coseg.core.atomic import delete_partial_files, write_atomically
from coseg.core.executor import ThreadExecutor
from coseg.core.segmentation import Segmentation
from coseg.io.masks import encode_mask
from coseg.storage.backups import back_up_foreign_file, compute_checksum, delete_output_file
from coseg.storage.database import Database
from coseg.storage.layout import OutputLayout, join_relative_path
from coseg.storage.repositories.files import MaskFileRow

_MASKS_PER_COMMIT = 64


class EncodedMasks(NamedTuple):
    """`contents` has the PNG for masks/ and the one for instances/."""

    revision: int
    contents: tuple[bytes, bytes]

    @classmethod
    def from_segmentation(cls, segmentation: Segmentation) -> EncodedMasks:
        class_png = instance_png = encode_mask(segmentation.class_runs().decode())
        if any(instance_id != class_id for instance_id, class_id in segmentation.classes.items()):
            # Remapping selects the smallest dtype that holds the ids.
            instance_png = encode_mask(segmentation.runs.remap({}).decode())
        return cls(segmentation.revision, (class_png, instance_png))


class MaskFileWriter:
    """`backup_paths` lists the files that it has saved to altered/."""

    def __init__(self, database: Database, layout: OutputLayout) -> None:
        self._database, self._files, self._layout = database, database.files, layout
        self._directories = (layout.masks, layout.instances)
        self.backup_paths: list[Path] = []

    def write_masks(self, mask_name: str, masks: EncodedMasks) -> None:
        """Call inside a write transaction."""
        signatures = []
        for path, content in zip(
            self._back_up_modified(mask_name, masks.contents), masks.contents, strict=True
        ):
            write_atomically(path, content)
            signatures.append(f"{compute_checksum(content)} {_read_size_and_mtime(path)}")
        self._files.save_mask(mask_name, masks.revision, signatures)

    def delete_stale_files(self) -> int:
        """Delete partial files and the masks of removed images. Returns the number of those images."""
        deleted_count = 0
        with self._database.begin_write():
            self._delete_partial_files()
            for mask_name in self._files.list_stale_masks():
                paths = self._back_up_modified(mask_name, (b"", b""))
                deleted = [
                    delete_output_file(path, root)
                    for path, root in zip(paths, self._directories, strict=True)
                ]
                deleted_count += any(deleted)
                self._files.delete_mask(mask_name)
        return deleted_count

    def recover_files(self, executor: ThreadExecutor) -> None:
        """If files are outdated, their writer may have been killed: clean up, and finish its work."""
        if self._files.read_masks(only_outdated=True):
            with self._database.begin_write():
                self._delete_partial_files()
            self.sync_files(executor)

    def sync_files(self, executor: ThreadExecutor, *, verify_contents: bool = False) -> None:
        """Write the outdated masks, and with `verify_contents` also the missing or modified ones."""
        rows = self._files.read_masks(only_outdated=not verify_contents)
        mask_names = [row.mask_name for row in rows if not (row.is_current and self._is_intact(row))]
        if not mask_names:
            return
        encoded = executor.map(
            lambda item: (item[0], EncodedMasks.from_segmentation(item[1])),
            self._load_segmentations(mask_names),
            lambda item: item[1].runs.size[0] * item[1].runs.size[1],
        )
        for batch in batched(encoded, _MASKS_PER_COMMIT, strict=False):
            with self._database.begin_write():
                for mask_name, masks in batch:
                    # An edit may have replaced the segmentation while it was being encoded.
                    current_id = self._files.get_visible_id(mask_name)
                    if (
                        current_id
                        and self._database.segmentations.read_revision(current_id) == masks.revision
                    ):
                        self.write_masks(mask_name, masks)

    def _load_segmentations(self, mask_names: list[str]) -> Iterator[tuple[str, Segmentation]]:
        for mask_name in mask_names:
            with self._database.begin_read():
                segmentation_id = self._files.get_visible_id(mask_name)
                segmentation = segmentation_id and self._database.segmentations.load(segmentation_id)
            if segmentation:
                yield mask_name, segmentation

    def _delete_partial_files(self) -> None:
        for directory in (*self._directories, self._layout.backups, self._layout.history):
            delete_partial_files(directory)

    def _is_intact(self, row: MaskFileRow) -> bool:
        with suppress(FileNotFoundError):
            for directory, signature in zip(self._directories, row.signatures, strict=True):
                path = directory / row.mask_name
                checksum, _, size_and_mtime = (signature or "").partition(" ")
                if (
                    _read_size_and_mtime(path) != size_and_mtime
                    and compute_checksum(path.read_bytes()) != checksum
                ):
                    return False
            return True
        return False

    def _back_up_modified(self, mask_name: str, replacements: Iterable[bytes]) -> list[Path]:
        """Back up the files of `mask_name` that coseg did not write, and return the paths of both."""
        paths = [join_relative_path(directory, mask_name) for directory in self._directories]
        for path, signature, replacement in zip(
            paths, self._files.get_signatures(mask_name), replacements, strict=True
        ):
            checksum = (signature or "").partition(" ")[0]
            if backup_path := back_up_foreign_file(self._layout, path, checksum, replacement):
                self.backup_paths.append(backup_path)
        return paths


def _read_size_and_mtime(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
