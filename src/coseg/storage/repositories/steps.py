"""The undo history of project-wide steps."""

from typing import Literal, NamedTuple

from coseg.core.rle import RunLengthMap
from coseg.storage.connection import Repository, decode_text, detect_corruption
from coseg.storage.group_state import GroupState
from coseg.storage.results import ProjectStep, StepKind

MAX_STEP_COUNT = 20


class ClassRemoval(NamedTuple):
    """The arguments of a merge, or of a delete if `target_class_id` is 0."""

    class_id: int
    class_name: str
    target_class_id: int


class SavedSegmentation(NamedTuple):
    """What an image had in one role before a step.

    Attributes:
        labels: For an example.
        is_changed: False where an apply changed only the confidence.
    """

    content_hash: str
    role: Literal["automatic", "example", "correction"]
    segmentation_id: int | None
    labels: RunLengthMap | None = None
    is_changed: bool = True


class StepRepository(Repository):
    def read_history(self) -> tuple[ProjectStep, ...]:
        """Return the steps that can be undone, oldest first."""
        rows = self._sql.execute("SELECT id, kind, description FROM active_steps ORDER BY id")
        return tuple(
            ProjectStep(step_id, kind, decode_text(description)) for step_id, kind, description in rows
        )

    def add(self, kind: StepKind, description: str, removal: ClassRemoval | None = None) -> int:
        """Start a step, and return its id. Steps beyond `MAX_STEP_COUNT` are dropped, oldest first."""
        for step in self.read_history()[: 1 - MAX_STEP_COUNT]:
            self._sql.execute("DELETE FROM steps WHERE id = ?", step.id)
        (last_id,) = self._sql.select_column("SELECT max(id) FROM drawings")
        self._sql.insert_row("steps", None, kind, description, last_id, *(removal or (None, None, None)))
        return self._sql.get_last_row_id()

    def get_removal(self, step_id: int) -> ClassRemoval | None:
        sql = "SELECT class_id, class_name, target_class_id FROM steps WHERE id = ?"
        ((class_id, class_name, target_class_id),) = self._sql.execute(sql, step_id)
        return ClassRemoval(class_id, decode_text(class_name), target_class_id) if class_id else None

    def save_group_state(self, step_id: int, group: str) -> None:
        """Call before the step changes `group`. If the step already has a state for it, that one is kept."""
        self._sql.execute(
            "INSERT OR IGNORE INTO step_groups SELECT name, ?, memory FROM groups WHERE name = ?",
            step_id,
            group,
        )

    def read_group_states(self, step_id: int) -> dict[str, GroupState]:
        sql = (
            "SELECT group_name, memory FROM step_groups"
            " WHERE step = ? AND group_name NOT IN (SELECT group_name FROM checkpoints)"
        )
        return {
            decode_text(group): GroupState.from_json(text) for group, text in self._sql.execute(sql, step_id)
        }

    def save_segmentation(self, step_id: int, group: str, saved: SavedSegmentation) -> None:
        """If the step already has one for this image and role, that one is kept."""
        labels = saved.labels and saved.labels.to_bytes()
        values = (saved.content_hash, saved.role, saved.segmentation_id, labels, saved.is_changed)
        self._sql.insert_row("step_drawings", group, step_id, *values, on_conflict="IGNORE")

    def read_segmentations(self, step_id: int, group: str) -> list[SavedSegmentation]:
        sql = "SELECT hash, role, drawing, marks FROM step_drawings WHERE group_name = ? AND step = ?"
        rows = self._sql.execute(sql, group, step_id)
        with detect_corruption("a step"):
            return [
                SavedSegmentation(key, role, row_id, labels and RunLengthMap.from_bytes(labels))
                for key, role, row_id, labels in rows
            ]

    def find_later_images(self, step_id: int, group: str) -> list[str]:
        """Return the hashes of the members of `group` that a run segmented after the step."""
        return self._sql.select_column(
            "SELECT hash FROM group_members"
            " WHERE group_name = ?1 AND automatic > (SELECT last_drawing FROM steps WHERE id = ?2)"
            " AND hash NOT IN"
            " (SELECT hash FROM step_drawings WHERE group_name = ?1 AND step = ?2 AND role = 'automatic')",
            group,
            step_id,
        )

    def read_removed_class_ids(self, group: str) -> set[int]:
        """Return the ids of the merged and deleted classes of `group` that an undo would restore."""
        sql = "SELECT class_id FROM steps JOIN step_groups ON step = id WHERE group_name = ? AND class_id"
        return set(self._sql.select_column(sql, group))

    def delete(self, group: str, step_id: int | None = None) -> None:
        """Remove `group` from one step, or from all."""
        self._sql.execute(
            "DELETE FROM step_groups WHERE group_name = ? AND step = coalesce(?, step)", group, step_id
        )

    def delete_unreferenced(self) -> None:
        self._sql.execute("DELETE FROM steps WHERE id NOT IN (SELECT step FROM step_groups)")
