"""The routes for the whole project: its image list, its classes and its background jobs."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Path, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from coseg.api.exporting import export
from coseg.core.constants import MAX_CLASSES
from coseg.core.errors import InputError
from coseg.core.progress import ProgressCallback
from coseg.core.text import MAX_CLASS_NAME_LENGTH, escape_unprintable
from coseg.editor.actions import RequestBody, ToolMethod
from coseg.editor.export_options import ExportRequest, load_export_options, save_export_options
from coseg.editor.images import get_short_hash
from coseg.editor.state import StateDependency
from coseg.exporters.registry import FORMATS
from coseg.io.masks import get_css_color
from coseg.storage.results import ProjectStep

router = APIRouter(prefix="/api")


def _get_group_name(state: StateDependency, group_index: Annotated[int, Path(ge=0)]) -> str:
    """Routes identify a group by index, because its name may not be valid Unicode."""
    groups = state.project.groups()
    if group_index >= len(groups):
        raise InputError(f"There is no group {group_index}.")
    return groups[group_index]


GroupName = Annotated[str, Depends(_get_group_name)]
ClassId = Annotated[int, Path(ge=1, le=MAX_CLASSES)]


class NameRequest(RequestBody):
    name: str = Field(max_length=MAX_CLASS_NAME_LENGTH)


class MergeRequest(RequestBody):
    into: int = Field(ge=1, le=MAX_CLASSES)


class UndoRequest(RequestBody):
    step_id: int
    """The step that the page shows as the latest. If another is, nothing is undone."""


@router.get("/project")
def get_project(state: StateDependency) -> dict[str, Any]:
    project = state.project
    groups = [
        {
            "name": escape_unprintable(group),
            "classes": [
                {
                    "id": object_class.id,
                    "name": escape_unprintable(object_class.name),
                    "colour": get_css_color(object_class.id),
                    "photos": object_class.photo_count,
                }
                for object_class in project.classes(group)
            ],
        }
        for group in project.groups()
    ]
    return {
        "name": escape_unprintable(project.out.name),
        "groups": groups,
        "counts": {name: project.count(state=name) for name in ("automatic", "edited", "accepted")},
        "can_apply": project.can_apply,
        "history": [_serialize_step(step) for step in project.history],
        "methods": get_args(ToolMethod),
        "formats": [
            {"name": name, "one_subject": spec.defaults_to_first_class} for name, spec in FORMATS.items()
        ],
    }


@router.get("/status")
def get_status(state: StateDependency) -> dict[str, Any]:
    return {"job": state.jobs.status, "version": state.project.version}


@router.get("/photos")
def list_images(state: StateDependency) -> Response:
    """In ascending order of confidence."""
    group_indices = {group: index for index, group in enumerate(state.project.groups())}
    rows = [
        {
            "id": record.id,
            "name": escape_unprintable(record.name),
            "group": group_indices[record.group],
            "size": record.size,
            "confidence": round(record.confidence, 3),
            "state": record.state,
            "classes": sorted({instance.class_id for instance in record.instances}),
            "changed": record.changed,
            "hash": get_short_hash(record),
            "revision": record.revision,
        }
        for record in state.project.photos(order="confidence")
    ]
    return JSONResponse(rows)


@router.post("/groups/{group_index}/classes")
def add_class(state: StateDependency, group: GroupName, body: NameRequest) -> dict[str, int]:
    return {"id": state.project.add_class(body.name or None, group).id}


@router.post("/groups/{group_index}/classes/{class_id}/rename")
def rename_class(state: StateDependency, group: GroupName, class_id: ClassId, body: NameRequest) -> None:
    state.project.rename_class(class_id, body.name, group)


@router.post("/groups/{group_index}/classes/{class_id}/merge")
def merge_classes(state: StateDependency, group: GroupName, class_id: ClassId, body: MergeRequest) -> None:
    state.sessions.save_edits()
    state.project.merge_classes(class_id, body.into, group)
    state.sessions.reload_histories()


@router.post("/groups/{group_index}/classes/{class_id}/delete")
def delete_class(state: StateDependency, group: GroupName, class_id: ClassId) -> None:
    state.sessions.save_edits()
    state.project.delete_class(class_id, group)
    state.sessions.reload_histories()


@router.post("/apply")
def start_apply(state: StateDependency) -> None:
    def apply_corrections(progress: ProgressCallback) -> dict[str, Any]:
        state.sessions.save_edits()
        return {"count": len(state.project.apply(progress))}

    state.jobs.start_job("apply", apply_corrections)


@router.post("/history/undo")
def start_undo(state: StateDependency, body: UndoRequest) -> None:
    def undo_step(_: ProgressCallback) -> dict[str, Any]:
        state.sessions.save_edits()
        steps = {step.id: step for step in state.project.history}
        changed_ids = state.project.undo(body.step_id)
        step = steps[body.step_id]
        if step.kind != "apply":
            state.sessions.reload_histories()
        return {"count": len(changed_ids), "step": _serialize_step(step)}

    state.jobs.start_job("undo", undo_step)


@router.get("/export/options")
def get_export_options(state: StateDependency) -> dict[str, Any]:
    return load_export_options(state.project)


@router.post("/export")
def start_export(state: StateDependency, body: ExportRequest) -> None:
    def export_project(progress: ProgressCallback) -> dict[str, Any]:
        state.sessions.save_edits()
        save_export_options(state.project, body, is_exported=False)
        result = export(
            state.project.out,
            state.project.out / "exports" / body.format,
            body.format,
            classes=body.classes,
            accepted_only=body.accepted_only,
            per_instance=body.per_instance,
            progress=progress,
        )
        save_export_options(state.project, body, is_exported=True)
        failures = [f"Not exported: {failure.name}: {failure.cause}." for failure in result.failed]
        notes = [escape_unprintable(note) for note in (*result.remarks(), *failures)]
        return {"count": len(result.photos), "folder": escape_unprintable(result.dest), "notes": notes}

    state.jobs.start_job("export", export_project)


@router.post("/cancel")
def cancel_job(state: StateDependency) -> None:
    state.jobs.cancel_job()


def _serialize_step(step: ProjectStep) -> dict[str, Any]:
    return {"id": step.id, "kind": step.kind, "description": escape_unprintable(step.description)}
