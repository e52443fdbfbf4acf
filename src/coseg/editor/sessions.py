"""The images that are being edited. An edit gets its response first, and is then saved in the background."""

import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from coseg.api.project import Project
from coseg.core.errors import ConflictError, InputError
from coseg.editor.history import load_history, save_history
from coseg.interactive.correction.instance_editor import InstanceEditor
from coseg.storage.results import PhotoResult

_MAX_CACHED_SESSIONS = 8
_SAVE_DELAY_SECONDS = 0.2
"""Leaves the CPU to the browser while it renders the edit. The page usually requests the save sooner."""
_CONFLICT_MESSAGE = (
    "This image was changed elsewhere, so your last edit was not applied. It is now up to date."
)


class EditSession:
    """One image's instances and undo history. Hold `lock` to read or change `editor`.

    The version tag (`stamp` in JSON) identifies a state of the mask. The page sends it with each change, so
    that a stale page cannot edit.
    """

    editor: InstanceEditor

    def __init__(self, project: Project, record: PhotoResult) -> None:
        self.record, self._project = record, project
        self._load_editor()
        self.lock, self._save_lock = threading.RLock(), threading.Lock()
        self._edit_id = self._saved_edit_id = ""

    @property
    def is_saved(self) -> bool:
        return self._edit_id == self._saved_edit_id

    @property
    def version_tag(self) -> str:
        return str(self.record.revision) if self.is_saved else self._edit_id

    def matches_tag(self, version_tag: str) -> bool:
        """The tag of the latest edit stays valid after that edit is saved."""
        return version_tag in (self.version_tag, self._edit_id or self.version_tag)

    def validate_class_id(self, class_id: int) -> None:
        if class_id not in self._class_ids:
            self._class_ids |= self._read_class_ids()
        if class_id not in self._class_ids:
            raise InputError(f"There is no class {class_id}.")

    def mark_changed(self) -> None:
        self._edit_id = uuid.uuid4().hex

    def save_edits(self) -> None:
        """Block until every edit so far is in the database and in masks/."""
        with self._save_lock:
            with self.lock:
                if self.is_saved:
                    return
                edit_id, classes = self._edit_id, self.editor.classes
                instance_map = self.editor.instance_map.copy()
                history, is_unmodified = self.editor.history, self.editor.is_unmodified
            stored = self._project.photo(self.record.id)
            # An edit may overwrite a newer automatic mask, but not another editor's correction.
            can_overwrite = stored.state == "automatic" or stored.revision == self.record.revision
            if not can_overwrite or stored.content_hash != self.record.content_hash:
                self._saved_edit_id = self._edit_id = ""
                raise ConflictError(_CONFLICT_MESSAGE)
            self.record = self._project.save(
                stored.id, instance_map, classes, stored.revision, write_masks=False
            )
            if is_unmodified:
                initial = replace(self.record, state=self._initial_state)
                self.record = self._project.restore(initial.id, initial, initial.revision, write_masks=False)
            save_history(self._project.out, self.record, history, self._initial_state)
            self._project.write_masks()
            self._saved_edit_id = edit_id

    def refresh_record(self) -> bool:
        """Reread the record if nothing is unsaved. Return False if the stored mask has changed elsewhere."""
        with self.lock:
            if not self.is_saved:
                return True
            stored = self._project.photo(self.record.id)
            if (stored.revision, stored.content_hash) != (self.record.revision, self.record.content_hash):
                return False
            self.record = stored
            if self.editor.is_unmodified:
                self._initial_state = stored.state
            return True

    def reload_history(self) -> None:
        """Unlike a new session, this keeps the version tag valid, so the page's queued edits still apply."""
        with self.lock:
            if self.is_saved:
                self._load_editor()

    def _load_editor(self) -> None:
        self._class_ids = self._read_class_ids()
        history, self._initial_state = load_history(self._project.out, self.record, self._class_ids)
        classes = {instance.id: instance.class_id for instance in self.record.instances}
        self.editor = InstanceEditor(self.record.instance_map, classes, history)

    def _read_class_ids(self) -> set[int]:
        return {0, *(object_class.id for object_class in self._project.classes(self.record.group))}


class EditSessionCache:
    """The most recently used sessions. A session with unsaved edits is never evicted."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock, self._closing = project, threading.Lock(), threading.Event()
        self._sessions: dict[int, EditSession] = {}
        self._save_executor = ThreadPoolExecutor(1, thread_name_prefix="coseg-saver")

    def get_session(self, image_id: int) -> EditSession:
        with self._lock:
            session = self._sessions.get(image_id)
            if not (session and session.refresh_record()):
                session = EditSession(self._project, self._project.photo(image_id))
            self._sessions.pop(image_id, None)
            self._sessions[image_id] = session
            for old_id in list(self._sessions)[:-_MAX_CACHED_SESSIONS]:
                if self._sessions[old_id].is_saved:
                    del self._sessions[old_id]
            return session

    @contextmanager
    def edit_image(self, image_id: int, version_tag: str) -> Iterator[EditSession]:
        """Yield the locked session, and schedule a save afterwards."""
        session = self.get_session(image_id)
        with session.lock:
            if not session.matches_tag(version_tag):
                raise ConflictError(_CONFLICT_MESSAGE)
            yield session
        self._save_executor.submit(self._save_after_delay, session)

    def save_edits(self) -> None:
        for session in self._list_sessions():
            session.save_edits()

    def reload_histories(self) -> None:
        """Call after classes are removed or restored, which changes which undo histories are valid."""
        for session in self._list_sessions():
            session.reload_history()

    def close(self) -> None:
        self._closing.set()
        self._save_executor.shutdown()
        self.save_edits()

    def _list_sessions(self) -> list[EditSession]:
        with self._lock:
            return list(self._sessions.values())

    def _save_after_delay(self, session: EditSession) -> None:
        """On failure the session stays unsaved, and the page's own save request reports the error."""
        if not session.is_saved:
            self._closing.wait(_SAVE_DELAY_SECONDS)
            session.save_edits()
