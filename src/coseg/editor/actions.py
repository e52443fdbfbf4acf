"""The edit actions on one image. Coordinates are pixels of the oriented image."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from coseg.core.box import Box
from coseg.core.constants import CutMethod
from coseg.editor.images import EditorImage
from coseg.interactive.correction import corrector
from coseg.interactive.correction.instance_editor import InstanceEditor, RunLengthCrop
from coseg.interactive.shapes import Polyline, rasterize_polygon
from coseg.interactive.validation import validate_box

Coordinate = Annotated[int, Field(ge=-1_000_000, le=1_000_000)]
PointField = tuple[Coordinate, Coordinate]
BoxField = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
PathField = Annotated[list[PointField], Field(min_length=1, max_length=50_000)]
RadiusField = Annotated[float, Field(ge=0, le=5000)]
ToolMethod = Literal[CutMethod, "best", "texture", "texton"]
ActionResult = tuple[RunLengthCrop | None, int]
"""The changed crop of the instance map, and the id of the instance that received the pixels, or 0."""


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _TargetedAction(RequestBody):
    class_id: int
    target: int | None = None
    new: bool = False

    @property
    def edit_target(self) -> corrector.EditTarget:
        return corrector.EditTarget(self.class_id, self.target, self.new)


class StrokeAction(_TargetedAction):
    kind: Literal["stroke"]
    points: PathField
    radius: RadiusField
    method: ToolMethod = "auto"
    view: BoxField | None = None

    def apply_to(self, editor: InstanceEditor, image: EditorImage) -> ActionResult:
        viewport = validate_box(self.view or Box.from_size(editor.size), editor.size)
        line = Polyline.from_points(self.points, self.radius)
        return corrector.apply_stroke(editor, image.selector, line, self.edit_target, self.method, viewport)


class BoxAction(_TargetedAction):
    kind: Literal["box"]
    box: BoxField
    method: ToolMethod = "auto"

    def apply_to(self, editor: InstanceEditor, image: EditorImage) -> ActionResult:
        box = validate_box(self.box, editor.size)
        return corrector.apply_box(editor, image.selector, box, self.edit_target, self.method)


class BrushAction(_TargetedAction):
    kind: Literal["brush"]
    points: PathField
    radius: RadiusField

    def apply_to(self, editor: InstanceEditor, _: EditorImage) -> ActionResult:
        mask = Polyline.from_points(self.points, self.radius).rasterize(editor.size)
        return corrector.apply_mask(editor, mask, self.edit_target)


class PolygonAction(_TargetedAction):
    kind: Literal["outline"]
    points: PathField

    def apply_to(self, editor: InstanceEditor, _: EditorImage) -> ActionResult:
        mask = rasterize_polygon(np.array(self.points), editor.size)
        return corrector.apply_mask(editor, mask, self.edit_target)


class SplitAction(RequestBody):
    kind: Literal["split"]
    points: PathField

    def apply_to(self, editor: InstanceEditor, _: EditorImage) -> ActionResult:
        return editor.split(Polyline.from_points(self.points, 0)), 0


class SetClassAction(RequestBody):
    kind: Literal["reclass"]
    instance_ids: set[int] = Field(alias="objects")
    class_id: int = Field(ge=1)

    def apply_to(self, editor: InstanceEditor, _: EditorImage) -> ActionResult:
        return editor.set_class(self.instance_ids, self.class_id), 0


class DeleteOrMergeAction(RequestBody):
    kind: Literal["delete", "merge"]
    instance_ids: set[int] = Field(alias="objects")

    def apply_to(self, editor: InstanceEditor, _: EditorImage) -> ActionResult:
        return (editor.delete if self.kind == "delete" else editor.merge)(self.instance_ids), 0


class UndoOrRedoAction(RequestBody):
    kind: Literal["undo", "redo"]

    def apply_to(self, editor: InstanceEditor, _: EditorImage) -> ActionResult:
        return editor.undo() if self.kind == "undo" else editor.redo(), 0


_DrawingAction = StrokeAction | BoxAction | BrushAction | PolygonAction | SplitAction
EditAction = Annotated[
    _DrawingAction | SetClassAction | DeleteOrMergeAction | UndoOrRedoAction, Field(discriminator="kind")
]
