"""Reading the public result types."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any, Literal, TypedDict

from coseg.storage.connection import JSON_ITEMS, Connection, Repository, decode_text, encode_list
from coseg.storage.layout import OutputLayout
from coseg.storage.repositories.groups import ClassRepository, GroupRepository
from coseg.storage.repositories.metadata import MetadataRepository
from coseg.storage.repositories.segmentations import SegmentationRepository
from coseg.storage.results import Group, ObjectClass, PhotoResult, Run, Skipped, State
from coseg.storage.sources import ImageSource, PathResolver

ResultOrder = Literal["name", "confidence"]


class ResultFilters(TypedDict, total=False):
    """Conditions on images. `None` is no condition."""

    group: str | None
    class_id: int | None
    state: State | None
    empty: bool | None
    changed: bool | None


_PATH_SETTINGS = ("model", "sam_model", "examples", "scribbles", "like")
_ORDER_COLUMNS = {"name": "position", "confidence": "confidence, position"}
_CONDITIONS = {
    "group": "group_name = ?",
    "class_id": "EXISTS (SELECT 1 FROM instances WHERE drawing = results.drawing AND class_id = ?)",
    "state": "state = ?",
    "empty": "EXISTS (SELECT 1 FROM instances WHERE drawing = results.drawing) != ?",
    "changed": "changed = ?",
    "ids": f"id IN {JSON_ITEMS}",
}
_COLUMNS = (
    "drawing, automatic, id, name, group_name, hash, width, height, confidence, state, revision, changed, "
    "mask,"
    " path, (SELECT stamp FROM stamps WHERE stamps.path = results.path), file_hash,"
    " (SELECT pixel_hash FROM pixel_hashes WHERE pixel_hashes.hash = results.hash)"
)


class ResultRepository(Repository):
    def __init__(self, connection: Connection, layout: OutputLayout | None) -> None:
        super().__init__(connection)
        self._layout, self._root = layout, layout.root if layout else None

    def read_images(
        self,
        filters: Mapping[str, object] | None = None,
        *,
        order: ResultOrder = "name",
        offset: int = 0,
        limit: int | None = None,
        with_masks: bool = False,
    ) -> list[PhotoResult]:
        """`filters` has the keys of `ResultFilters`, or `ids`. `with_masks` loads the masks into memory."""
        condition, values = _build_condition(filters or {})
        sql = f"SELECT {_COLUMNS} FROM results WHERE {condition} ORDER BY {_ORDER_COLUMNS[order]}"
        rows = self._sql.execute(f"{sql} LIMIT ? OFFSET ?", *values, -1 if limit is None else limit, offset)
        segmentations, resolver = SegmentationRepository(self._sql), PathResolver(self._root)
        instances = segmentations.read_instances(row[0] for row in rows)
        attachments = segmentations.read_attachments(row[1] for row in rows)
        results = []
        for visible_id, automatic_id, image_id, name, group, content_hash, width, height, *rest in rows:
            confidence, state, revision, changed, mask_name, path, signature, file_hash, pixel_hash = rest
            results.append(
                PhotoResult(
                    id=image_id,
                    name=decode_text(name),
                    group=decode_text(group),
                    content_hash=content_hash,
                    size=(width, height),
                    confidence=confidence,
                    state=state,
                    revision=revision,
                    changed=bool(changed),
                    instances=instances[visible_id],
                    mask_name=decode_text(mask_name),
                    attachments=attachments.get(automatic_id, {}),
                    _source=ImageSource(
                        decode_text(name),
                        path and decode_text(path),
                        signature or "",
                        file_hash,
                        pixel_hash,
                        resolver,
                    ),
                    _layout=self._layout,
                    _runs=segmentations.load(visible_id).runs if with_masks else None,
                )
            )
        return results

    def read_revisions(self, filters: Mapping[str, object] | None = None) -> dict[int, int]:
        """Return the revision of each matching image by its id, in the order of the run."""
        condition, values = _build_condition(filters or {})
        return dict(
            self._sql.execute(
                f"SELECT id, revision FROM results WHERE {condition} ORDER BY position", *values
            )
        )

    def list_changed_ids(self, revisions: Mapping[int, int]) -> list[int]:
        """Return the ids of the images whose masks differ from an earlier result of `read_revisions`."""
        return [
            image_id
            for image_id, revision in self.read_revisions().items()
            if revision != revisions[image_id]
        ]

    def read_classes(self, group: str) -> tuple[ObjectClass, ...]:
        """Return all classes of `group` by id, including those without instances."""
        rows = self._sql.execute(
            "SELECT class_id, count(DISTINCT results.id), count(*), sum(area)"
            " FROM results JOIN instances USING (drawing) WHERE group_name = ? GROUP BY class_id",
            group,
        )
        counts = {class_id: rest for class_id, *rest in rows}
        names = ClassRepository(self._sql).read_names(group)
        return tuple(
            ObjectClass(class_id, name, *counts.get(class_id, (0, 0, 0))) for class_id, name in names.items()
        )

    def read_settings(self) -> dict[str, Any]:
        """Return the settings of the last run, with the current location of paths that moved."""
        settings, resolver = dict(MetadataRepository(self._sql).get("settings")), PathResolver(self._root)
        for key in _PATH_SETTINGS:
            # A model may also be a hub id.
            if isinstance(value := settings.get(key), str) and PureWindowsPath(value).root:
                settings[key] = resolver.locate(value)
        return settings

    def read_run(self) -> Run:
        results_by_group = defaultdict(list)
        for result in self.read_images(with_masks=self._layout is None):
            results_by_group[result.group].append(result)
        groups = tuple(
            Group(
                name,
                tuple(object_class for object_class in self.read_classes(name) if object_class.photo_count),
                GroupRepository(self._sql).get_state(name).feature_weights,
                tuple(results),
            )
            for name, results in results_by_group.items()
        )
        metadata = MetadataRepository(self._sql)
        skipped = tuple(Skipped(*fields) for fields in metadata.get("skipped"))
        return Run(groups, skipped, tuple(metadata.get("notes", ())), metadata.get("settings"), self._root)


def _build_condition(filters: Mapping[str, Any]) -> tuple[str, list[object]]:
    active = {name: value for name, value in filters.items() if value is not None}
    values = [encode_list(value) if name == "ids" else value for name, value in active.items()]
    return " AND ".join(_CONDITIONS[name] for name in active) or "1", values
