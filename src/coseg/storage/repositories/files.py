"""The output files that coseg has written. No other file is ever deleted."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from coseg.storage.connection import Repository, decode_text


class MaskFileRow(NamedTuple):
    """`signatures` has the checksum, size and mtime of the file in masks/ and in instances/, once written."""

    mask_name: str
    is_current: bool
    signatures: tuple[str | None, str | None]


class ArtifactRow(NamedTuple):
    fingerprint: str
    checksum: str


class FileRepository(Repository):
    def register_new_masks(self, mask_names: Iterable[str]) -> set[str]:
        """Register masks before they are written, and return those that no committed image has."""
        new_names = set(mask_names) - set(
            map(decode_text, self._sql.select_column("SELECT mask FROM photos"))
        )
        for name in sorted(new_names):
            self._sql.insert_row("files", name, None, None, None, on_conflict="IGNORE")
        return new_names

    def has_masks(self) -> bool:
        return bool(self._sql.execute("SELECT 1 FROM files LIMIT 1"))

    def read_masks(self, *, only_outdated: bool) -> list[MaskFileRow]:
        rows = self._sql.execute(
            "SELECT mask, results.revision IS files.revision AS is_current, mask_stamp, instances_stamp"
            " FROM results LEFT JOIN files USING (mask) WHERE NOT (? AND is_current)",
            only_outdated,
        )
        return [
            MaskFileRow(decode_text(name), is_current, (mask, instances))
            for name, is_current, mask, instances in rows
        ]

    def get_signatures(self, mask_name: str) -> tuple[str | None, str | None]:
        rows = self._sql.execute("SELECT mask_stamp, instances_stamp FROM files WHERE mask = ?", mask_name)
        return (rows[0][0], rows[0][1]) if rows else (None, None)

    def get_visible_id(self, mask_name: str) -> int | None:
        """Return the id of the segmentation that the mask's files should hold."""
        return next(
            iter(self._sql.select_column("SELECT drawing FROM results WHERE mask = ?", mask_name)), None
        )

    def save_mask(self, mask_name: str, revision: int, signatures: Iterable[str]) -> None:
        self._sql.insert_row("files", mask_name, revision, *signatures)

    def list_stale_masks(self) -> list[str]:
        sql = "SELECT mask FROM files WHERE mask NOT IN (SELECT mask FROM photos)"
        return list(map(decode_text, self._sql.select_column(sql)))

    def delete_mask(self, mask_name: str) -> None:
        self._sql.execute("DELETE FROM files WHERE mask = ?", mask_name)

    def read_artifacts(self) -> dict[str, ArtifactRow]:
        """Return the artifacts by their paths, which are relative to the output directory."""
        return {
            decode_text(path): ArtifactRow(*rest)
            for path, *rest in self._sql.execute("SELECT * FROM artifacts")
        }

    def save_artifacts(self, rows: Mapping[str, ArtifactRow]) -> None:
        for path, row in rows.items():
            self._sql.insert_row("artifacts", path, *row)

    def delete_artifact(self, path: str) -> None:
        self._sql.execute("DELETE FROM artifacts WHERE path = ?", path)
