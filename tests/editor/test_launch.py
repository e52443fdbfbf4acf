"""Preparing a project, and the arguments of `coseg.edit`."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import pytest
from typer.testing import CliRunner

import coseg
from coseg.api.editing import prepare_project
from coseg.cli.app import app
from coseg.core.errors import OptionError
from tests.editor.test_server import Client


@pytest.fixture
def exit_after_launch(monkeypatch):
    interrupt = Mock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr("coseg.editor.launch.time", SimpleNamespace(sleep=interrupt))


def test_single_image_creates_project_beside_it(write_squares, mock_method):
    image_path = write_squares("only.png", "r")
    output_directory, run = prepare_project(image_path)
    assert output_directory == image_path.with_name("only.png-coseg") and len(run.photos) == 1
    assert prepare_project(output_directory) == (output_directory, None)
    with pytest.raises(OptionError, match=r"^out .* edited in place"):
        prepare_project(output_directory, "elsewhere")


def test_rerun_is_refused_only_if_it_would_drop_options(write_squares, mock_method, tmp_path):
    image_directory, output_directory = write_squares("a.png", "r").parent, tmp_path / "out"
    prepare_project(image_directory, output_directory, device="cpu")
    assert coseg.Project(output_directory).settings["device"] == "cpu"
    write_squares("b.png", "r")
    _, run = prepare_project(image_directory, output_directory)
    assert len(run.photos) == 2
    coseg.run(image_directory, output_directory, each=True)
    with pytest.raises(coseg.InputError, match="made with other options"):
        prepare_project(image_directory, output_directory)


def test_port_in_use_is_named_in_error(client, project):
    with pytest.raises(coseg.InputError, match=f"port {client.url.port}"):
        coseg.edit(project.out, port=client.url.port, browser=False)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("out", 3), ("port", "80"), ("browser", "no"), ("device", "gpu"), ("ready", None)],
)
def test_wrong_type_names_parameter(tmp_path, parameter, value):
    with pytest.raises(OptionError, match=f"^{parameter} must be"):
        coseg.edit(tmp_path, **{parameter: value})


def test_unavailable_device_fails_before_serving(project, monkeypatch, exit_after_launch):
    monkeypatch.setattr("coseg.networks.devices.is_device_available", lambda device: device == "cpu")
    ready = Mock()
    with pytest.raises(OptionError, match=r"^device cuda is not available"):
        coseg.edit(project.out, browser=False, device="cuda", ready=ready)
    ready.assert_not_called()


def test_device_reaches_selector_and_texture_method(project, monkeypatch, exit_after_launch):
    selector_type, get_texture_method = MagicMock(), Mock()
    monkeypatch.setattr("coseg.networks.devices.is_device_available", lambda _: True)
    monkeypatch.setattr("coseg.editor.images.Selector", selector_type)
    monkeypatch.setattr("coseg.editor.images._get_texture_method", get_texture_method)
    monkeypatch.setattr("coseg.editor.images.segment_stroke_texture", Mock())

    def request_features(url):
        client = Client(url)
        client(f"{client.get_image_route('a.png')}/view", {"view": [0, 0, 80, 40], "method": "auto"})

    coseg.edit(project.out, browser=False, device="cuda", ready=request_features)
    assert selector_type.call_args.kwargs["device"] == "cuda"
    *_, matchers = selector_type.call_args.args
    matchers["texture"](None, None)
    get_texture_method.assert_called_once_with("auto", None, device="cuda")


def test_command_passes_device_to_first_run_and_editor(write_squares, mock_method, tmp_path, monkeypatch):
    monkeypatch.setattr(coseg, "edit", Mock())
    arguments = ["edit", str(write_squares("a.png", "r")), "-o", str(tmp_path / "out"), "--device", "cpu"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert coseg.Project(tmp_path / "out").settings["device"] == "cpu"
    assert coseg.edit.call_args.kwargs["device"] == "cpu"


def test_launch_does_not_import_onnx_runtime(project):
    script = """
import signal, sys, coseg
signal.signal(signal.SIGINT, signal.default_int_handler)
for device in ("auto", "cpu"):
    coseg.edit(sys.argv[1], browser=False, device=device, ready=lambda _: signal.raise_signal(signal.SIGINT))
print("onnxruntime" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, project.out], text=True).strip() == "False"
