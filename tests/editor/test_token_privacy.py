"""The token reaches the user's terminal and browser, and nothing else."""

import asyncio
import logging
import os
import queue
import stat
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock, Mock
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI

import coseg
from coseg.editor.server import serve_project
from tests.editor.test_server import Client


def test_the_browser_gets_a_private_file_that_is_deleted_on_exit(project, monkeypatch):
    addresses, browser_arguments, observed = [], queue.Queue(), {}

    def inspect_and_interrupt(_):
        (path,) = project.out.glob(".*.html")
        observed.update(path=path, mode=stat.S_IMODE(path.stat().st_mode), text=path.read_text("utf-8"))
        raise KeyboardInterrupt

    (project.out / ".coseg-editor-killed.html").write_text("stale")
    monkeypatch.setattr("webbrowser.open", browser_arguments.put)
    monkeypatch.setattr("coseg.editor.launch.time", SimpleNamespace(sleep=inspect_and_interrupt))
    coseg.edit(project.out, ready=addresses.append)

    argument = browser_arguments.get(timeout=60)
    assert urlsplit(addresses[0]).path.strip("/") not in argument
    assert argument == observed["path"].as_uri() and addresses[0] in observed["text"]
    assert observed["mode"] == 0o600 or os.name == "nt"
    assert not observed["path"].exists()


@pytest.fixture
def telemetry_providers(monkeypatch):
    """Global tracer, meter and logger providers that record every call."""
    providers = MagicMock()
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: providers.tracing)
    monkeypatch.setattr("opentelemetry.metrics.get_meter_provider", lambda: providers.metrics)
    monkeypatch.setattr("fastapi.telemetry._asgi.get_logger_provider", lambda: providers.logs)
    return providers


def test_no_telemetry_is_recorded(project, telemetry_providers):
    with serve_project(project) as address:
        client = Client(address)
        statuses = [client.send(*request)[0] for request in [("",), ("api/photos",), ("api/export", {})]]
    assert statuses == [200, 200, 422]
    assert telemetry_providers.mock_calls == []

    # The same providers do record an application with FastAPI's defaults.
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}
    asyncio.run(FastAPI()(scope, AsyncMock(), AsyncMock()))
    assert all(getattr(telemetry_providers, name).mock_calls for name in ("tracing", "metrics", "logs"))


def test_the_token_is_in_no_log_or_traceback(project, monkeypatch, caplog, capfd):
    caplog.set_level(1)
    caplog.set_level(logging.NOTSET, "uvicorn.error")
    with serve_project(project) as address:
        client = Client(address)
        assert client.send("missing.js")[0] == 404
        monkeypatch.setattr(project, "photos", Mock(side_effect=RuntimeError("unexpected failure")))
        assert client.send("api/photos")[0] == 500
        monkeypatch.setattr(project, "add_class", Mock(return_value=SimpleNamespace(id="not a number")))
        assert client.send("api/groups/0/classes", {"name": "cup"})[0] == 500
    output = caplog.text + "".join(capfd.readouterr())
    assert "unexpected failure" in output and "ResponseValidationError" in output
    assert client.url.path.strip("/") not in output
