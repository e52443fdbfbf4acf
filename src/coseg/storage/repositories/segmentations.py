"""Immutable segmentations, which the other tables reference by id."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from coseg.core.box import Box
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Instance, Segmentation
from coseg.storage.connection import JSON_ITEMS, Repository, detect_corruption, encode_list

_REFERENCING_COLUMNS = {
    "corrections": "drawing",
    "step_drawings": "drawing",
    "examples": "drawing",
    "findings": "drawing",
    "photos": "automatic",
    "absent_images": "automatic",
}


class SegmentationRepository(Repository):
    def add(self, segmentation: Segmentation) -> int:
        """Store `segmentation` and return its id. Ids only increase."""
        self._sql.insert_row("drawings", None, segmentation.revision, segmentation.confidence)
        row_id = self._sql.get_last_row_id()
        self._sql.insert_row("instance_maps", row_id, segmentation.runs.to_bytes())
        for name, content in segmentation.attachments.items():
            self._sql.insert_row("attachments", row_id, name, content)
        for instance in segmentation.instances:
            values = (instance.id, instance.class_id, *instance.box, instance.area, instance.confidence)
            self._sql.insert_row("instances", row_id, *values)
        return row_id

    def add_remapped(self, segmentation_id: int, class_ids: Mapping[int, int]) -> int:
        """Store a copy with some class ids replaced, and return its id."""
        return self.add(self.load(segmentation_id).with_classes(class_ids))

    def load(self, segmentation_id: int) -> Segmentation:
        sql = (
            "SELECT revision, confidence, runs FROM drawings JOIN instance_maps ON drawing = id WHERE id = ?"
        )
        with detect_corruption("a mask"):
            ((revision, confidence, runs),) = self._sql.execute(sql, segmentation_id)
            instances = self.read_instances([segmentation_id])[segmentation_id]
            attachments = self.read_attachments([segmentation_id]).get(segmentation_id, {})
            segmentation = Segmentation(RunLengthMap.from_bytes(runs), instances, confidence, attachments)
            if segmentation.revision != revision:  # SQLite has no checksums, so the revision serves as one.
                raise ValueError
        return segmentation

    def read_revision(self, segmentation_id: int) -> int:
        with detect_corruption("a mask"):
            return int(
                self._sql.select_column("SELECT revision FROM drawings WHERE id = ?", segmentation_id)[0]
            )

    def read_instances(self, segmentation_ids: Iterable[int]) -> dict[int, tuple[Instance, ...]]:
        instances: dict[int, list[Instance]] = {row_id: [] for row_id in segmentation_ids}
        sql = f"SELECT * FROM instances WHERE drawing IN {JSON_ITEMS} ORDER BY drawing, id"
        for row_id, instance_id, class_id, *box, area, confidence in self._sql.execute(
            sql, encode_list(instances)
        ):
            instances[row_id].append(Instance(instance_id, class_id, Box(*box), area, confidence))
        return {row_id: tuple(items) for row_id, items in instances.items()}

    def read_attachments(self, segmentation_ids: Iterable[int]) -> dict[int, dict[str, bytes]]:
        attachments: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
        sql = f"SELECT * FROM attachments WHERE drawing IN {JSON_ITEMS}"
        for row_id, name, content in self._sql.execute(sql, encode_list(segmentation_ids)):
            attachments[row_id][name] = content
        return attachments

    def find_by_class(self, class_id: int) -> set[int]:
        """Return the ids of the segmentations, in any group, that have an instance with `class_id`."""
        return set(self._sql.select_column("SELECT drawing FROM instances WHERE class_id = ?", class_id))

    def delete_if_unreferenced(self, segmentation_id: int) -> None:
        conditions = (
            f"NOT EXISTS (SELECT 1 FROM {table} WHERE {column} = ?1)"
            for table, column in _REFERENCING_COLUMNS.items()
        )
        self._sql.execute(
            f"DELETE FROM drawings WHERE id = ?1 AND {' AND '.join(conditions)}", segmentation_id
        )

    def delete_unreferenced(self) -> None:
        references = (
            f"SELECT {column} FROM {table} WHERE {column}" for table, column in _REFERENCING_COLUMNS.items()
        )
        self._sql.execute(f"DELETE FROM drawings WHERE id NOT IN ({' UNION ALL '.join(references)})")
