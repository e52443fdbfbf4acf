"""Serving a project on loopback."""

import mimetypes
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles

from coseg.api.project import Project
from coseg.core.constants import Device
from coseg.core.errors import ConflictError, CosegError, InputError
from coseg.core.executor import limit_blas_threads
from coseg.core.text import escape_unprintable
from coseg.editor import image_routes, project_routes
from coseg.editor.access_control import AccessControlMiddleware
from coseg.editor.errors import EXPECTED_ERRORS, format_error
from coseg.editor.state import EditorState

_HOST = "127.0.0.1"


@contextmanager
def serve_project(project: Project, port: int = 0, device: Device = "auto") -> Iterator[str]:
    """Serve in a thread, and yield the page's URL. Every edit is saved on exit."""
    token = secrets.token_urlsafe(24)
    # A stroke's matrices are small: waking more BLAS threads costs more than they save.
    with _listen_on(port) as listener, closing(EditorState(project, device)) as state, limit_blas_threads():
        config = uvicorn.Config(
            AccessControlMiddleware(_create_app(state), token),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",  # At its lowest level, uvicorn logs each request's path, and so the token.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], name="coseg-server")
        url = f"http://{_HOST}:{listener.getsockname()[1]}/{token}/"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _listen_on(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port}: it is in use or not allowed. Choose another."
        ) from error
    # Connections inherit this. Without it, the body of each response is sent 40 ms after its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _create_app(state: EditorState) -> FastAPI:
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.editor = state
    app.include_router(project_routes.router)
    app.include_router(image_routes.router)
    # The Windows registry may map .js to text/plain, which browsers do not execute.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(packages=[("coseg.editor", "page")], html=True))
    # Starlette also logs an error that only the handler for Exception matches.
    for error_type in (*EXPECTED_ERRORS, RequestValidationError, Exception):
        app.add_exception_handler(error_type, _create_error_response)
    return app


def _create_error_response(_: Request, error: Exception) -> PlainTextResponse:
    if isinstance(error, RequestValidationError):
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        return PlainTextResponse(escape_unprintable(f"{location}: {detail['msg']}"), 422)
    status = 409 if isinstance(error, ConflictError) else 400 if isinstance(error, CosegError) else 500
    return PlainTextResponse(format_error(error), status)
