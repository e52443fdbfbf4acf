"""Groups, their classes, and their checkpoints.

A checkpoint is a copy of a group from before a run replaced it. It is a group without present images, from
which a later run can resume.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from coseg.core.text import format_default_name
from coseg.storage.connection import JSON_ITEMS, Repository, decode_text, detect_corruption, encode_list
from coseg.storage.group_state import GroupState
from coseg.storage.repositories.metadata import MetadataRepository

_RETAINED_CHECKPOINT_COUNT = 4
"""Per group name, retain this many of the latest checkpoints, and as many of the last modified ones."""
_USER_COLUMNS = {"classes": "id, name", "corrections": "hash, image_name, drawing, edited, accepted"}
_RESULT_COLUMNS = {
    "examples": "hash, drawing, marks",
    "step_groups": "step, memory",
    "step_drawings": "step, hash, role, drawing, marks, is_changed",
}


class GroupRow(NamedTuple):
    """A group or checkpoint.

    Attributes:
        original_name: For a checkpoint, the name of the group that it is a copy of.
        image_count: The number of distinct images in its last run.
        modified_version: The project version of the user's last change since the fit, or 0.
        checkpoint_version: The project version at which it was saved, or `None` if it is not a checkpoint.
        settings: Those of its last run.
    """

    name: str
    original_name: str
    state: GroupState
    image_count: int
    modified_version: int
    checkpoint_version: int | None
    settings: dict[str, Any]


class GroupRepository(Repository):
    def list_names(self) -> list[str]:
        """Return the groups of the last run, in its order."""
        sql = "SELECT group_name FROM photos GROUP BY 1 ORDER BY min(position)"
        return list(map(decode_text, self._sql.select_column(sql)))

    def get(self, group: str) -> GroupRow:
        sql = (
            "SELECT coalesce(original_name, name), memory,"
            " coalesce(image_count, (SELECT count(DISTINCT hash) FROM photos WHERE group_name = ?1)),"
            " modified_version, version, coalesce(settings, (SELECT value FROM facts WHERE name = "
            "'settings'))"
            " FROM groups LEFT JOIN checkpoints ON group_name = name WHERE name = ?1"
        )
        with detect_corruption("a group"):
            ((original_name, state, image_count, modified_version, version, settings),) = self._sql.execute(
                sql, group
            )
            return GroupRow(
                group,
                decode_text(original_name),
                GroupState.from_json(state),
                image_count,
                modified_version,
                version,
                dict(json.loads(settings)),
            )

    def get_state(self, group: str) -> GroupState:
        with detect_corruption("a group"):
            return GroupState.from_json(
                self._sql.select_column("SELECT memory FROM groups WHERE name = ?", group)[0]
            )

    def save_state(self, group: str, state: GroupState) -> None:
        """Create `group` if needed. Nothing is written if its state is unchanged."""
        self._sql.execute(
            "INSERT INTO groups VALUES (?1, ?2, 0) ON CONFLICT DO UPDATE SET memory = ?2 WHERE memory != ?2",
            group,
            state.to_json(),
        )

    def has_corrected_state(self) -> bool:
        """Whether any group or checkpoint has been changed by an apply, merge or delete."""
        return any(
            GroupState.from_json(text).is_corrected
            for text in self._sql.select_column("SELECT memory FROM groups")
        )

    def has_modifications(self) -> bool:
        return bool(self._sql.execute("SELECT 1 FROM groups WHERE modified_version"))

    def mark_modified(self, group: str) -> None:
        """Record a user's change to `group`, after which it takes precedence over older checkpoints."""
        version = MetadataRepository(self._sql).version + 1
        self._sql.execute("UPDATE groups SET modified_version = ? WHERE name = ?", version, group)

    def copy(self, source: str, destination: str, *, with_results: bool) -> None:
        """Create the group `destination` with the classes and corrections of `source`.

        `with_results` also copies the examples, the undo history, and every member as an absent image.
        """
        sql = "INSERT INTO groups SELECT ?, memory, modified_version * ? FROM groups WHERE name = ?"
        self._sql.execute(sql, destination, with_results, source)
        for table, columns in (_USER_COLUMNS | _RESULT_COLUMNS if with_results else _USER_COLUMNS).items():
            self._sql.execute(
                f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE group_name = ?",
                destination,
                source,
            )
        if with_results:
            sql = "SELECT ?, hash, automatic FROM group_members WHERE group_name = ?"
            self._sql.execute(f"INSERT OR IGNORE INTO absent_images {sql}", destination, source)

    def rename(self, group: str, new_name: str) -> None:
        self._sql.execute("UPDATE groups SET name = ? WHERE name = ?", new_name, group)

    def delete(self, group: str) -> None:
        self._sql.execute("DELETE FROM groups WHERE name = ?", group)

    def remove_members(self, group: str, hashes: Collection[str]) -> None:
        """Delete the absent results, corrections and examples that `group` has for `hashes`."""
        for table in ("absent_images", "corrections", "examples"):
            self._sql.execute(
                f"DELETE FROM {table} WHERE group_name = ? AND hash IN {JSON_ITEMS}",
                group,
                encode_list(hashes),
            )

    def create_checkpoint(self, group: str) -> None:
        row, version = self.get(group), MetadataRepository(self._sql).version
        name = f"/{version}/{group}"
        self.copy(group, name, with_results=True)
        self._sql.insert_row("checkpoints", name, group, version, row.image_count, json.dumps(row.settings))

    def prune_checkpoints(self) -> None:
        """Delete old checkpoints, except any that holds the only copy of a correction."""
        expired = self._sql.select_column(
            "SELECT group_name FROM ("
            " SELECT group_name, version,"
            "  row_number() OVER (PARTITION BY original_name ORDER BY version DESC) AS age_rank,"
            "  row_number() OVER (PARTITION BY original_name ORDER BY modified_version DESC) AS work_rank"
            " FROM checkpoints JOIN groups ON name = group_name"
            ") WHERE min(age_rank, work_rank) > ? ORDER BY version",
            _RETAINED_CHECKPOINT_COUNT,
        )
        has_only_copy = (
            "SELECT 1 FROM corrections AS own WHERE group_name = ? AND NOT EXISTS"
            " (SELECT 1 FROM corrections WHERE hash = own.hash AND group_name != own.group_name)"
        )
        for name in expired:
            if not self._sql.execute(has_only_copy, name):
                self.delete(name)


class ClassRepository(Repository):
    def read_names(self, group: str) -> dict[int, str]:
        rows = self._sql.execute("SELECT id, name FROM classes WHERE group_name = ? ORDER BY id", group)
        return {class_id: decode_text(name) for class_id, name in rows}

    def read_custom_names(self, group: str) -> dict[int, str]:
        """Return the names of the classes that do not have the default name."""
        names = self.read_names(group)
        return {class_id: name for class_id, name in names.items() if name != format_default_name(class_id)}

    def read_used_ids(self, group: str) -> set[int]:
        """Return the class ids in the visible and the automatic results of the present images."""
        sql = (
            "SELECT class_id FROM photos JOIN instances ON drawing = automatic WHERE group_name = ?1"
            " UNION SELECT class_id FROM results JOIN instances USING (drawing) WHERE group_name = ?1"
        )
        return set(self._sql.select_column(sql, group))

    def save(self, group: str, class_id: int, name: str) -> None:
        self._sql.insert_row("classes", group, class_id, name)

    def delete(self, group: str, class_id: int) -> None:
        self._sql.execute("DELETE FROM classes WHERE group_name = ? AND id = ?", group, class_id)

    def replace_names(self, group: str, names: Mapping[int, str]) -> None:
        """Nothing is written if they are unchanged."""
        if names != self.read_names(group):
            self._sql.execute("DELETE FROM classes WHERE group_name = ?", group)
            for class_id, name in names.items():
                self.save(group, class_id, name)
