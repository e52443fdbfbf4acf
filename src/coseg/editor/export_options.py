"""The export dialog's options, saved per format in the project's database."""

from collections import defaultdict
from typing import Annotated, Any

from pydantic import BaseModel, Field

from coseg.api.project import Project
from coseg.core.constants import MAX_CLASSES, ExportFormat
from coseg.core.errors import ConflictError
from coseg.core.text import escape_unprintable
from coseg.editor.actions import RequestBody
from coseg.exporters.registry import FORMATS
from coseg.storage.connection import detect_corruption
from coseg.storage.database import Database, open_finished_database
from coseg.storage.layout import OutputLayout

_METADATA_KEY = "editor_export_options"


class ExportRequest(RequestBody):
    format: ExportFormat
    classes: list[Annotated[int, Field(ge=1, le=MAX_CLASSES)]] = Field([], max_length=MAX_CLASSES)
    """Empty for the format's default."""
    accepted_only: bool = False
    per_instance: bool = False
    replace_accepted_only: bool = False
    """Whether the user has confirmed replacing an export that had `accepted_only`."""


class _FormatOptions(BaseModel):
    classes: dict[int, str]
    """Names by id, as they were at the export. Empty for the format's default."""
    accepted_only: bool
    per_instance: bool


class _SavedOptions(BaseModel):
    last_format: str | None = None
    formats: dict[str, _FormatOptions] = {}


def load_export_options(project: Project) -> dict[str, Any]:
    """The saved options, resolved against the project's current classes.

    A format's `class_ids` is None if it uses its default, or if none of its classes remains. Removed classes
    stay in the database, so they are selected again after their merge or deletion is undone.
    """
    with open_finished_database(OutputLayout(project.out)) as database:
        saved = _read_options(database)
    class_names = _get_class_names(project)
    formats = {
        format_name: {
            "class_ids": sorted(options.classes.keys() & class_names.keys()) or None,
            # Names are compared because a new class can reuse the id of a deleted one.
            "changed_classes": [
                name for class_id, name in options.classes.items() if class_names.get(class_id) != name
            ],
            "accepted_only": options.accepted_only,
            "per_instance": options.per_instance,
        }
        for format_name, options in saved.formats.items()
    }
    return {"last_format": saved.last_format, "formats": formats}


def save_export_options(project: Project, request: ExportRequest, *, is_exported: bool) -> None:
    """Call before an export and again after it, so that only a finished export clears `accepted_only`.

    Raises:
        ConflictError: Before the export, if it would drop `accepted_only` without `replace_accepted_only`.
    """
    class_names = _get_class_names(project)
    classes = {class_id: name for class_id, name in class_names.items() if class_id in request.classes}
    if classes == class_names and not FORMATS[request.format].defaults_to_first_class:
        classes = {}  # The default also covers classes that are added later.
    with open_finished_database(OutputLayout(project.out)) as database, database.begin_write():
        saved = _read_options(database)
        previous = saved.formats.get(request.format)
        has_reviewed_export = not is_exported and previous is not None and previous.accepted_only
        if has_reviewed_export and not (request.accepted_only or request.replace_accepted_only):
            raise ConflictError(
                f"The last {request.format} export had accepted photos only, and this one does not. "
                "Open Export again and check its options."
            )
        saved.last_format = request.format
        saved.formats[request.format] = _FormatOptions(
            classes=classes,
            accepted_only=request.accepted_only or has_reviewed_export,
            per_instance=request.per_instance,
        )
        database.metadata.set(_METADATA_KEY, saved.model_dump())


def _read_options(database: Database) -> _SavedOptions:
    with detect_corruption(_METADATA_KEY):
        return _SavedOptions.model_validate(database.metadata.get(_METADATA_KEY, {}))


def _get_class_names(project: Project) -> dict[int, str]:
    """As in the dialog, an id selects the class with that id in every group."""
    names = defaultdict(list)
    for group in project.groups():
        for object_class in project.classes(group):
            names[object_class.id].append(escape_unprintable(object_class.name))
    return {class_id: ", ".join(dict.fromkeys(group_names)) for class_id, group_names in names.items()}
