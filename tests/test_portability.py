"""Behavior specific to Windows and macOS, as far as it can be simulated on any platform."""

import codecs
import errno
import gc
import os
import subprocess
import sys
import unicodedata
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image

import coseg
from coseg.cli.terminal import quote_argument
from coseg.core import atomic
from coseg.exporters.registry import FORMATS
from coseg.io.masks import read_id_map
from coseg.scenes.inputs import read_classes, read_grammar

ENCODINGS = pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.replace("\n", " \t\r").encode(),
        lambda text: unicodedata.normalize("NFD", text + "\n \n\n").encode(),
    ],
    ids=["Notepad", "PowerShell", "big endian", "old Mac", "decomposed"],
)


@ENCODINGS
def test_class_lists_and_grammars_are_read_in_any_unicode_encoding(tmp_path, encode):
    (tmp_path / "classes").write_bytes(encode("wall #ff0000\ncafé table #00ff00\n"))
    (tmp_path / "grammar").write_bytes(encode('foreground = ["café table"]\n[height]\n"café table" = 1\n'))
    classes = read_classes(tmp_path / "classes")
    assert classes == read_classes(["wall #ff0000", "café table #00ff00"])
    assert read_grammar(tmp_path / "grammar", classes.names).get_height("café table") == 1


def test_legacy_code_page_is_rejected(tmp_path):
    (tmp_path / "classes").write_text("wall\ncafé", "cp1252")
    with pytest.raises(coseg.InputError, match="save it as UTF-8"):
        read_classes(tmp_path / "classes")


@pytest.mark.parametrize("write", [atomic.write_atomically, atomic.write_durably])
def test_write_retries_locked_file_then_reports_its_path(tmp_path, monkeypatch, write):
    def replace_unless_locked(source, target):
        if next(failures, False):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr(atomic, "_RETRY_DELAYS_SECONDS", (0, 0))
    failures = iter([True] * 2)
    write(tmp_path / "a", b"first")
    failures = iter([True] * 3)
    with pytest.raises(PermissionError) as caught:
        write(tmp_path / "a", b"second")
    assert caught.value.filename == str(tmp_path / "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_no_file_handle_stays_open(tmp_path, write_squares, create_method):
    write_squares("a.png", "r")
    write_squares("cut.png", "rg").write_bytes(write_squares("b.png", "rr").read_bytes()[:90])
    gc.disable()
    try:
        project = coseg.Project.start(tmp_path / "photos", tmp_path / "out", method=create_method())
        masks = [result.segmentation for result in project.photos()]
        coseg.export(project.out, tmp_path / "yolo", "yolo")
        open_paths = [file.path for file in psutil.Process().open_files()]
    finally:
        gc.enable()
    assert masks and [path for path in open_paths if path.startswith(str(tmp_path.resolve()))] == []


def test_special_file_names_survive_run_and_every_export(tmp_path, write_squares, create_method):
    names = [
        unicodedata.normalize("NFD", "é/한글.png"),
        "[1] 100%#.png",
        "n" * (90 if os.name == "nt" else 240) + ".png",
    ]
    for name in names:
        write_squares(name, "r")
    output_directory = tmp_path / "file#%20 [é]"
    assert {
        result.name
        for result in coseg.run(tmp_path / "photos", output_directory, method=create_method()).photos
    } == set(names)
    for format in FORMATS:
        assert len(coseg.export(output_directory, output_directory / "exports" / format, format).photos) == 3
    exported_paths = list((output_directory / "exports").rglob("*"))
    assert len(exported_paths) > len(FORMATS)
    for path in exported_paths:
        assert not set(path.name) & set('<>:"\\|?*') and not path.name.endswith((" ", "."))


def test_example_matches_image_despite_case_and_normalization(tmp_path, write_squares, create_method):
    write_squares("café/IMG_1.png", "r")
    example = tmp_path / "examples" / unicodedata.normalize("NFD", "café") / "img_1.PNG"
    example.parent.mkdir(parents=True)
    Image.new("L", (80, 40), 7).save(example)
    (result,) = coseg.run(tmp_path / "photos", method=create_method(), examples=tmp_path / "examples").photos
    assert (result.segmentation.mask == 7).all()


def test_case_only_rename_keeps_mask_on_case_insensitive_file_system(
    tmp_path, write_squares, create_method, monkeypatch
):
    write_squares("b.png", "r")
    image_path, masks = write_squares("IMG.png", "r"), tmp_path / "out" / "masks"
    coseg.run(image_path.parent, masks.parent, method=create_method())
    image_path.rename(image_path.with_name("img.png"))
    for directory in masks, masks.with_name("instances"):
        (directory / "IMG.png").rename(directory / "img.png")
    monkeypatch.setattr(
        "coseg.storage.mask_files.join_relative_path", lambda directory, mask: directory / mask.lower()
    )
    coseg.run(image_path.parent, masks.parent, method=create_method())
    assert read_id_map(masks / "img.png").any() and not masks.with_name("altered").exists()


def test_path_is_quoted_for_windows_shell(monkeypatch):
    monkeypatch.setattr("coseg.cli.terminal.sys", SimpleNamespace(platform="win32"))
    assert [quote_argument(PureWindowsPath(path)) for path in ("a/b", "a b/c")] == [r"a\b", r'"a b\c"']


def test_commands_need_no_utf8_console_or_locale(tmp_path, write_squares):
    write_squares("a.png", "r")
    environment = os.environ | {"PYTHONIOENCODING": "cp437", "PYTHONUTF8": "0", "LC_ALL": "C"}
    for command_line in (
        "texture photos/a.png --box 0,0,32,32 --box 40,0,32,32 --method texton --names 猫,é -o out",
        "export out --format csv -o objects.csv",
        "export out --format yolo -o yolo",
        "score out out",
        "run --help",
    ):
        script = f"import sys, coseg.cli; sys.argv[1:] = {command_line.split()!a}; coseg.cli.main()"
        strict = ["-X", "warn_default_encoding", "-W", "always::EncodingWarning"]
        process = subprocess.run(
            [sys.executable, *strict, "-c", script], cwd=tmp_path, env=environment, capture_output=True
        )
        assert process.returncode == 0, process.stderr
        assert os.fsencode(Path(coseg.__file__).parent) not in process.stderr
    assert "猫" in (tmp_path / "objects.csv").read_text("utf-8")
