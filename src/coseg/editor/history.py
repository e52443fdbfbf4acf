"""An image's undo history, persisted across launches in history/HASH.json.gz."""

import gzip
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from coseg.core.atomic import write_durably
from coseg.core.box import Box
from coseg.interactive.correction.instance_editor import UndoHistory, UndoStep
from coseg.storage.layout import OutputLayout
from coseg.storage.results import PhotoResult, State

_StoredStep = tuple[Box, bytes, dict[int, int]]


class _HistoryFile(BaseModel):
    """The aliases are the keys in the file. Changing one would discard every existing history."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", serialize_by_alias=True)

    revision: int
    initial_state: State = Field(alias="first_state")
    undo_steps: list[_StoredStep] = Field(alias="done")
    redo_steps: list[_StoredStep] = Field(alias="undone")
    is_truncated: bool = Field(alias="is_cut_short")


def save_history(directory: Path, record: PhotoResult, history: UndoHistory, initial_state: State) -> None:
    """Write `history`, and the state before its first step. The edit is already saved, so this may fail."""
    stored = _HistoryFile(
        revision=record.revision,
        first_state=initial_state,
        done=[(step.box, step.runs, dict(step.classes)) for step in history.undo_steps],
        undone=[(step.box, step.runs, dict(step.classes)) for step in history.redo_steps],
        is_cut_short=history.is_truncated,
    )
    with suppress(OSError):
        write_durably(_get_path(directory, record), gzip.compress(stored.model_dump_json().encode(), 1))


def load_history(
    directory: Path, record: PhotoResult, class_ids: Collection[int]
) -> tuple[UndoHistory, State]:
    """Return the history and the state before its first step.

    It is empty if the file is unreadable or of another revision, or uses a class outside `class_ids`.
    """
    with suppress(OSError, EOFError, ValueError, zlib.error):
        stored = _HistoryFile.model_validate_json(gzip.decompress(_get_path(directory, record).read_bytes()))
        undo_steps = [UndoStep(*step) for step in stored.undo_steps]
        redo_steps = [UndoStep(*step) for step in stored.redo_steps]
        used_class_ids = {class_id for step in undo_steps + redo_steps for class_id in step.classes.values()}
        if stored.revision == record.revision and used_class_ids.issubset(class_ids):
            initial_state = stored.initial_state if undo_steps else record.state
            return UndoHistory(undo_steps, redo_steps, stored.is_truncated), initial_state
    return UndoHistory([], []), record.state


def _get_path(directory: Path, record: PhotoResult) -> Path:
    return OutputLayout(directory).history / f"{record.content_hash}.json.gz"
