import inspect
import json
import subprocess
import sys
from annotationlib import Format
from pathlib import Path

import pytest
import typer

import coseg
from coseg.cli import main
from coseg.cli.app import app


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys, write_squares, mock_method):
    """Runs a command line beside `photos` with a fake method, and returns the status, stdout and stderr."""
    write_squares("a.png", "rr")
    write_squares("b.png", "r")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["coseg", *arguments])
        with pytest.raises(SystemExit) as system_exit:
            main()
        return system_exit.value.code, *capsys.readouterr()

    return run_command


def test_run_summary_lists_counts_and_paths(run_command, tmp_path):
    (tmp_path / "photos" / "clip.mp4").touch()
    status, stdout, _ = run_command("run", "photos", "-o", "out", "--names", "[bold]:cow:")
    assert status == 0
    for text in [
        "3 instances of 1 class in 2 images",
        "[bold]:cow:",
        "1 RAW or video file",
        "report.html",
        "coseg edit out",
    ]:
        assert text in stdout


def test_export_summary_lists_next_steps(run_command):
    run_command("run", "photos", "-o", "my out")
    stdout = run_command("export", "my out", "-f", "yolo", "-o", "set")[1]
    assert "To name the classes, use coseg edit 'my out'" in stdout and "data.yaml" in stdout
    run_command("run", "photos", "-o", "my out", "--names", "red")
    assert "To name" not in run_command("export", "my out", "-f", "yolo", "-o", "set")[1]
    assert "--ImageReader.mask_path" in run_command("export", "my out", "-f", "colmap", "-o", "masks")[1]


def test_edit_on_images_prints_notes_and_failures(run_command, tmp_path, write_squares, monkeypatch):
    monkeypatch.setattr(coseg, "edit", lambda *_, **__: None, raising=False)
    write_squares("b.png", "g")
    (tmp_path / "photos" / "bad.jpg").write_text("no")
    _, stdout, stderr = run_command("edit", "photos")
    assert "no object in common" in stdout and "Could not read bad.jpg" in stderr


def test_quiet_prints_only_failures(run_command, tmp_path):
    assert run_command("run", "photos", "-o", "out", "--quiet") == (0, "", "")
    (tmp_path / "photos" / "bad.jpg").touch()
    assert run_command("run", "photos", "-o", "out", "-q") == (
        1,
        "",
        "Could not read bad.jpg: the file is empty.\n",
    )


def test_json_is_the_only_output_on_stdout(run_command):
    (group,) = json.loads(run_command("run", "photos", "-o", "out", "--json")[1])["groups"]
    assert group["classes"][0]["instance_count"] == 3
    assert json.loads(run_command("score", "out", "out/masks", "--json")[1])["j"] == 1


def test_score_prints_each_image_and_fails_on_missing_mask(run_command, write_squares):
    run_command("run", "photos", "-o", "predicted")
    write_squares("c.png", "r")
    run_command("run", "photos", "-o", "expected")
    status, stdout, stderr = run_command("score", "predicted", "expected")
    assert [line.split()[:2] for line in stdout.splitlines()[1:]] == [
        ["a.png", "1.000"],
        ["b.png", "1.000"],
        ["c.png", "0.000"],
        ["overall", "0.667"],
    ]
    assert status == 1
    assert "c.png" in stderr


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("run typo -o out", "typo does not exist"),
        ("run photos -o out --classes some", "auto or a positive integer"),
        ("run photos -o photos/a.png", "is a file"),
        ("run photos -o photos/a.png/out", "a.png"),
        ("run photos -o out --quality ultra", "ultra"),
        ("score photos typo", "typo does not exist"),
        ("demo -o photos", "not empty"),
        ("export out -f csv -o a.csv --val 0.1", "--val applies to coco"),
        ("export out -f coco -o dataset --seed 1", "--seed selects the split, so it needs --val."),
    ],
)
def test_invalid_argument_prints_message_and_exits_with_status_2(run_command, arguments, expected_text):
    status, stdout, stderr = run_command(*arguments.split())
    assert (status, stdout) == (2, "")
    assert expected_text in stderr


def test_export_forwards_repeated_and_format_options(run_command):
    run_command("run", "photos", "-o", "out", "--names", "red")
    arguments = "export out -f coco -o a.json --class red --class 1 --polygons --json"
    assert json.loads(run_command(*arguments.split())[1])["classes"] == {"1": "red"}
    assert isinstance(json.loads(Path("a.json").read_text())["annotations"][0]["segmentation"], list)


@pytest.mark.parametrize("name", ["run", "export"])
def test_options_have_the_names_of_the_library_parameters(name):
    options = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    signature = inspect.signature(getattr(coseg, name), annotation_format=Format.STRING)
    assert options - {"as_json", "quiet"} == signature.parameters.keys() - {"progress"}


def test_version_is_printed(run_command):
    assert run_command("--version") == (0, f"coseg {coseg.__version__}\n", "")


def test_help_loads_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "coseg", "--help"]
    process = subprocess.run(arguments, capture_output=True, encoding="utf-8", errors="replace", check=True)
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "PIL", "cv2", "numba", "onnxruntime", "scipy", "sklearn"}
    assert "Examples" in process.stdout
