"""The images of a project, their hashes, and their membership in groups."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from coseg.storage.connection import JSON_ITEMS, Repository, decode_text, encode_list

_COLUMNS = (
    "name",
    "group_name",
    "position",
    "hash",
    "file_hash",
    "path",
    "mask",
    "width",
    "height",
    "automatic",
)


class ImageRow(NamedTuple):
    """An image of the last run."""

    name: str
    group: str
    position: int
    content_hash: str
    file_hash: str
    path: str | None
    mask_name: str
    width: int
    height: int
    segmentation_id: int


class SizedHash(NamedTuple):
    """A hash of an image's file or pixels, with the image's width and height."""

    hash: str
    size: tuple[int, int]


class ImageRepository(Repository):
    def read_rows(self) -> list[ImageRow]:
        return [
            ImageRow._make(decode_text(value) if isinstance(value, bytes) else value for value in row)
            for row in self._sql.execute(f"SELECT {', '.join(_COLUMNS)} FROM photos")
        ]

    def replace_rows(self, rows: Iterable[ImageRow]) -> None:
        """Write only the rows that differ. An image keeps its id while it keeps its name."""
        stale_rows = {row.name: row for row in self.read_rows()}
        upsert = (
            f"INSERT INTO photos ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
            " ON CONFLICT (name) DO UPDATE SET "
            f"{', '.join(f'{column} = excluded.{column}' for column in _COLUMNS)}"
        )
        for row in rows:
            if stale_rows.pop(row.name, None) != row:
                self._sql.execute(upsert, *row)
        for name in stale_rows:
            self._sql.execute("DELETE FROM photos WHERE name = ?", name)
        self._sql.execute(
            "DELETE FROM absent_images WHERE (group_name, hash) IN (SELECT group_name, hash FROM photos)"
        )
        self._sql.execute(
            "DELETE FROM stamps WHERE path NOT IN (SELECT path FROM photos WHERE path NOT NULL)"
        )

    def retain_absent(self, group: str, present_hashes: Collection[str]) -> None:
        """Keep the results of the images of `group` that are about to leave the project."""
        self._sql.execute(
            "INSERT OR IGNORE INTO absent_images SELECT group_name, hash, automatic FROM photos"
            f" WHERE group_name = ? AND hash NOT IN {JSON_ITEMS}",
            group,
            encode_list(present_hashes),
        )

    def find_groups(self, hashes: Collection[str]) -> dict[str, set[str]]:
        """Return, for each group or checkpoint that has any of `hashes`, those that it has."""
        shared_hashes = defaultdict(set)
        sql = f"SELECT group_name, hash FROM group_members WHERE hash IN {JSON_ITEMS}"
        for group, content_hash in self._sql.execute(sql, encode_list(hashes)):
            shared_hashes[decode_text(group)].add(content_hash)
        return shared_hashes

    def read_automatic_ids(self, group: str) -> dict[str, int]:
        """Return the id of the method's segmentation of each member of `group`, present or absent."""
        return dict(
            self._sql.execute("SELECT hash, automatic FROM group_members WHERE group_name = ?", group)
        )

    def read_visible_ids(self, group: str) -> dict[str, int]:
        """Return the id of each image's correction, or else its example, or else its automatic result."""
        segmentation_ids = self.read_automatic_ids(group)
        for table in ("examples", "corrections"):
            sql = f"SELECT hash, drawing FROM {table} WHERE group_name = ? AND drawing"
            segmentation_ids.update(self._sql.execute(sql, group))
        return segmentation_ids

    def get_automatic_id(self, image_id: int) -> int:
        return int(self._sql.select_column("SELECT automatic FROM photos WHERE id = ?", image_id)[0])

    def set_automatic_id(self, group: str, content_hash: str, segmentation_id: int) -> None:
        for table in ("photos", "absent_images"):
            # The unary plus makes SQLite use the index on hash.
            sql = f"UPDATE {table} SET automatic = ? WHERE hash = ? AND +group_name = ?"
            self._sql.execute(sql, segmentation_id, content_hash, group)

    def read_file_hashes(self) -> dict[tuple[str, str], SizedHash]:
        """Return the hash of each indexed file, by its path and stat signature."""
        return {
            (decode_text(path), signature): SizedHash(file_hash, (width, height))
            for path, signature, file_hash, width, height in self._sql.execute("SELECT * FROM stamps")
        }

    def save_file_hash(self, path: str, stat_signature: str, file_hash: str, size: tuple[int, int]) -> None:
        self._sql.insert_row("stamps", path, stat_signature, file_hash, *size)

    def read_pixel_hashes(self) -> dict[str, SizedHash]:
        """Return the pixel hashes by content hash."""
        rows = self._sql.execute("SELECT * FROM pixel_hashes")
        return {key: SizedHash(pixel_hash, (width, height)) for key, pixel_hash, width, height in rows}

    def save_pixel_hash(self, content_hash: str, pixel_hash: str, size: tuple[int, int]) -> None:
        self._sql.insert_row("pixel_hashes", content_hash, pixel_hash, *size, on_conflict="IGNORE")

    def delete_unreferenced_hashes(self) -> None:
        self._sql.execute(
            "DELETE FROM pixel_hashes"
            " WHERE hash NOT IN (SELECT hash FROM group_members UNION ALL SELECT hash FROM corrections)"
        )
