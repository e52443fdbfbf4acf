"""The state that a running editor shares between requests."""

from typing import Annotated

from fastapi import Depends, Request

from coseg.api.project import Project
from coseg.core.constants import Device
from coseg.editor.images import EditorImageCache
from coseg.editor.jobs import JobRunner
from coseg.editor.sessions import EditSessionCache


class EditorState:
    def __init__(self, project: Project, device: Device) -> None:
        self.project, self.images = project, EditorImageCache(project, device)
        self.sessions, self.jobs = EditSessionCache(project), JobRunner()

    def close(self) -> None:
        self.jobs.close()
        self.sessions.close()
        self.project.write_report()


async def _get_state(request: Request) -> EditorState:
    state: EditorState = request.app.state.editor
    return state


StateDependency = Annotated[EditorState, Depends(_get_state)]
