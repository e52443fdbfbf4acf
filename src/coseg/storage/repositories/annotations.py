"""The user's corrections and examples."""

from typing import NamedTuple

from coseg.core.digest import compute_digest
from coseg.core.rle import RunLengthMap
from coseg.storage.connection import Repository, decode_text, detect_corruption


class CorrectionRow(NamedTuple):
    group: str
    content_hash: str
    image_name: str
    segmentation_id: int
    is_edited: bool
    is_accepted: bool


class ExampleRow(NamedTuple):
    """`labels` are class ids. Scribbles have no `segmentation_id`."""

    group: str
    content_hash: str
    segmentation_id: int | None
    labels: RunLengthMap


class CorrectionRepository(Repository):
    def read_rows(self, group: str | None = None) -> list[CorrectionRow]:
        """Return the corrections of `group`, or of all groups and checkpoints, latest first."""
        return self._select_rows("group_name = ?1 OR ?1 IS NULL ORDER BY drawing DESC", group)

    def get(self, group: str, content_hash: str) -> CorrectionRow | None:
        return next(iter(self._select_rows("group_name = ? AND hash = ?", group, content_hash)), None)

    def save(self, row: CorrectionRow) -> None:
        self._sql.insert_row("corrections", *row)

    def delete(self, group: str, content_hash: str) -> list[int]:
        """Delete an image's correction, and return the ids of the segmentations that this releases.

        Copies in checkpoints are deleted too, or a later run would restore them. Another group that has an
        identical image keeps its own correction.
        """
        return self._sql.select_column(
            "DELETE FROM corrections WHERE hash = ?1"
            " AND group_name NOT IN (SELECT group_name FROM photos WHERE hash = ?1 AND group_name != ?2)"
            " RETURNING drawing",
            content_hash,
            group,
        )

    def read_class_ids(self, group: str) -> set[int]:
        """Return the classes that the corrections of `group` use, also on absent images."""
        sql = "SELECT class_id FROM corrections JOIN instances USING (drawing) WHERE group_name = ?"
        return set(self._sql.select_column(sql, group))

    def compute_digest(self, group: str) -> str:
        sql = "SELECT hash, revision FROM corrections JOIN drawings ON id = drawing WHERE group_name = ?"
        return compute_digest(sorted(self._sql.execute(sql, group)))

    def update_image_names(self) -> None:
        self._sql.execute(
            "UPDATE corrections SET image_name = current.name"
            " FROM (SELECT hash, min(name) AS name FROM photos GROUP BY hash) AS current"
            " WHERE current.hash = corrections.hash AND current.name != image_name"
        )

    def read_detached_names(self, *, is_name_present: bool) -> list[str]:
        """Return the image names of the corrections whose pixels are in no present image."""
        sql = (
            "SELECT DISTINCT image_name FROM corrections WHERE hash NOT IN (SELECT hash FROM photos)"
            " AND (image_name IN (SELECT name FROM photos)) = ? ORDER BY image_name"
        )
        return list(map(decode_text, self._sql.select_column(sql, is_name_present)))

    def find_images_without_pixel_hash(self) -> list[int]:
        return self._sql.select_column(
            "SELECT id FROM corrections JOIN photos USING (group_name, hash)"
            " WHERE hash NOT IN (SELECT hash FROM pixel_hashes)"
        )

    def _select_rows(self, condition: str, *values: object) -> list[CorrectionRow]:
        rows = self._sql.execute(f"SELECT * FROM corrections WHERE {condition}", *values)
        return [
            CorrectionRow(decode_text(group), key, decode_text(name), *rest)
            for group, key, name, *rest in rows
        ]


class ExampleRepository(Repository):
    def read_rows(self, group: str) -> list[ExampleRow]:
        rows = self._sql.execute(
            "SELECT hash, drawing, marks FROM examples WHERE group_name = ? ORDER BY rowid", group
        )
        with detect_corruption("an example"):
            return [
                ExampleRow(group, key, row_id, RunLengthMap.from_bytes(labels))
                for key, row_id, labels in rows
            ]

    def has_mask(self, group: str, content_hash: str) -> bool:
        sql = "SELECT 1 FROM examples WHERE group_name = ? AND hash = ? AND drawing"
        return bool(self._sql.execute(sql, group, content_hash))

    def save(self, row: ExampleRow) -> None:
        """An existing example keeps its position in `read_rows`."""
        sql = (
            "INSERT INTO examples VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET drawing = ?3, marks = ?4"
        )
        self._sql.execute(sql, row.group, row.content_hash, row.segmentation_id, row.labels.to_bytes())
