"""The routes for one image. In their JSON, `stamp` is the version tag of its `EditSession`."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from coseg.core.errors import ConflictError
from coseg.editor.actions import BoxField, EditAction, PointField, RequestBody, ToolMethod
from coseg.editor.images import get_short_hash, render_thumbnail
from coseg.editor.sessions import EditSession
from coseg.editor.state import StateDependency
from coseg.interactive.correction.instance_editor import RunLengthCrop
from coseg.interactive.validation import validate_box

router = APIRouter(prefix="/api/photos/{image_id}")

ImageId = Annotated[int, Path(ge=0, lt=1 << 53)]  # The range of exact integers in JavaScript.
_CACHE_HEADERS = {"cache-control": "private, max-age=86400, immutable"}
"""Safe because the page puts the content hash in the URL."""


class VersionedRequest(RequestBody):
    version_tag: str = Field(alias="stamp")


class EditRequest(VersionedRequest):
    action: EditAction


class ReviewRequest(VersionedRequest):
    decision: Literal["accept", "reopen", "reset"] = Field(alias="verdict")


class ViewportRequest(RequestBody):
    viewport: BoxField = Field(alias="view")
    method: ToolMethod


class ScissorsRequest(RequestBody):
    anchor: PointField
    point: PointField
    pyramid_level: int = Field(0, ge=0, le=16, alias="halvings")


@router.get("/picture")
def get_image(state: StateDependency, image_id: ImageId) -> Response:
    jpeg = state.images.get_image(state.project.photo(image_id)).encode_jpeg()
    return Response(jpeg, media_type="image/jpeg", headers=_CACHE_HEADERS)


@router.get("/thumbnail")
def get_thumbnail(state: StateDependency, image_id: ImageId) -> Response:
    svg = render_thumbnail(state.project, state.project.photo(image_id))
    return Response(svg, media_type="image/svg+xml", headers=_CACHE_HEADERS)


@router.get("/objects")
def get_instances(state: StateDependency, image_id: ImageId, stamp: str = "") -> Response:
    """Include the full instance map, unless `stamp` shows that the page has it."""
    session = state.sessions.get_session(image_id)
    state.images.get_image(session.record)  # Raises if the file is missing or has changed.
    with session.lock:
        patch = None if session.matches_tag(stamp) else session.editor.encode_full_image()
        return _serialize_session(session, patch)


@router.post("/edit")
def apply_edit(state: StateDependency, image_id: ImageId, body: EditRequest) -> Response:
    with state.sessions.edit_image(image_id, body.version_tag) as session:
        session.validate_class_id(getattr(body.action, "class_id", 0))
        patch, instance_id = body.action.apply_to(session.editor, state.images.get_image(session.record))
        if patch:
            session.mark_changed()
        return _serialize_session(session, patch, target=instance_id)


@router.post("/save")
def save_edits(state: StateDependency, image_id: ImageId, body: VersionedRequest) -> dict[str, Any]:
    """Respond once the edits are in the database. `stamp` is null if the page lacks the latest edit."""
    session = state.sessions.get_session(image_id)
    session.save_edits()
    with session.lock:
        is_current = session.is_saved and session.matches_tag(body.version_tag)
        return {"stamp": session.version_tag if is_current else None, "state": session.record.state}


@router.post("/verdict")
def set_review_state(state: StateDependency, image_id: ImageId, body: ReviewRequest) -> Response:
    session = state.sessions.get_session(image_id)
    session.save_edits()
    with session.lock:
        if not session.matches_tag(body.version_tag):
            raise ConflictError("This image has just changed. Review it again.")
        if body.decision == "reset":
            state.project.reset(image_id, session.record.revision)
        else:
            state.project.accept(image_id, session.record.revision, body.decision == "accept")
    return get_instances(state, image_id, body.version_tag)


@router.post("/view")
def precompute_features(state: StateDependency, image_id: ImageId, body: ViewportRequest) -> None:
    record = state.project.photo(image_id)
    state.images.get_image(record).selector.prepare(body.method, validate_box(body.viewport, record.size))


@router.post("/wire")
def find_scissors_path(state: StateDependency, image_id: ImageId, body: ScissorsRequest) -> Response:
    scissors = state.images.get_image(state.project.photo(image_id)).scissors
    return JSONResponse(scissors.find_path(body.anchor, body.point, body.pyramid_level).tolist())


def _serialize_session(session: EditSession, patch: RunLengthCrop | None, **extra_fields: object) -> Response:
    editor = session.editor
    fields = {
        "hash": get_short_hash(session.record),
        "stamp": session.version_tag,
        "saved": session.is_saved,
        "state": session.record.state,
        "can_undo": editor.can_undo,
        "can_redo": editor.can_redo,
        "objects": [
            {"id": instance_id, "class_id": class_id, "area": editor.areas[instance_id]}
            for instance_id, class_id in sorted(editor.classes.items())
        ],
        "patch": patch
        and {"box": patch.box, "ids": patch.runs.values.tolist(), "lengths": patch.runs.lengths.tolist()},
    }
    return JSONResponse(fields | extra_fields)
