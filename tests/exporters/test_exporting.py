"""Selection, argument validation, destinations, and the escaping of names."""

import csv
import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import coseg
from coseg.exporters.registry import FORMATS

IMAGES = {"a.png": "rrg", "b.png": "rg", "sub/c.png": "r", "d.png": ""}


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def list_visible_files(directory):
    return sorted(name for name in read_files(directory) if not name.startswith("."))


def list_excluded(result):
    return [image.name for image in result.left_out]


@pytest.fixture
def low_confidence(monkeypatch):
    """Give a low confidence to green squares and empty images."""
    from_regions = coseg.Segmentation.from_regions

    def create_segmentation(*arguments, **options):
        segmentation = from_regions(*arguments, **options)
        instances = tuple(replace(entry, confidence=0.9 / entry.class_id) for entry in segmentation.instances)
        return replace(segmentation, instances=instances, confidence=0.8 if instances else 0.55)

    monkeypatch.setattr(coseg.Segmentation, "from_regions", create_segmentation)


@pytest.mark.parametrize("classes", [2, np.int64(2), "2", "sheep", ["sheep"]])
def test_classes_are_selected_by_id_or_name(create_project, tmp_path, classes):
    output_directory = create_project(IMAGES, names="cow,sheep")
    coseg.export(output_directory, tmp_path / "c.json", "coco", classes=classes, keep_uncertain=True)
    content = json.loads((tmp_path / "c.json").read_text())
    assert [(entry["id"], entry["name"]) for entry in content["categories"]] == [(2, "sheep")]
    assert [entry["category_id"] for entry in content["annotations"]] == [2, 2]


def test_default_class_selection_gives_note(create_project, tmp_path):
    output_directory = create_project(IMAGES)
    (note,) = coseg.export(output_directory, tmp_path / "dataset", "colmap").notes
    assert "--class all" in note
    assert not coseg.export(output_directory, tmp_path / "dataset", "colmap", classes=1).notes


def test_cutout_takes_all_classes_by_default(create_project, tmp_path):
    result = coseg.export(
        create_project({"a.png": "r", "b.png": "g", "c.png": "rg"}), tmp_path / "dataset", "cutout"
    )
    assert (result.instance_count, result.empty, result.notes) == (4, (), ())
    assert all(np.asarray(Image.open(result.dest / f"{stem}.png"))[..., 3].any() for stem in "abc")


def test_no_exported_file_contains_absolute_path(create_project, tmp_path):
    output_directory = create_project(IMAGES)
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": [{"file_path": "photos/a.png"}]}))
    for name, format in ({name: name for name in FORMATS} | {"a.json": "coco", "a.csv": "csv"}).items():
        coseg.export(output_directory, tmp_path / "exports" / name, format)
    contents = read_files(tmp_path / "exports")
    assert {"yolo/data.yaml", "nerfstudio/transforms.json"} <= contents.keys()
    assert [name for name, content in contents.items() if tmp_path.name.encode() in content] == []


def test_label_cache_of_ultralytics_does_not_block_next_export(create_project, tmp_path):
    output_directory, cache = create_project(IMAGES), tmp_path / "dataset/labels/train.cache"
    coseg.export(output_directory, tmp_path / "dataset", "yolo")
    cache.write_bytes(b"cache")
    assert len(coseg.export(output_directory, tmp_path / "dataset", "yolo").photos) == len(IMAGES)
    assert cache.read_bytes() == b"cache"


@pytest.mark.skipif(sys.platform == "win32", reason="parses the command as a POSIX shell does")
@pytest.mark.parametrize(("format", "task"), [("yolo", "segment"), ("yolo-boxes", "detect")])
def test_next_command_is_printed_with_shell_quoting(create_project, tmp_path, format, task):
    destination = tmp_path / "Ann's $set [1]"
    command = [
        sys.executable,
        "-m",
        "coseg",
        "export",
        create_project(IMAGES),
        "-f",
        format,
        "-o",
        destination,
    ]
    last_line = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    assert shlex.split(last_line) == ["yolo", task, "train", f"data={destination / 'data.yaml'}"]


def test_yolo_and_voc_renumber_classes_consecutively(create_project, tmp_path):
    output_directory = create_project(IMAGES)
    coseg.export(output_directory, tmp_path / "yolo", "yolo-boxes", classes=2, val=0)
    assert (tmp_path / "yolo/labels/train/a.txt").read_text() == "0 0.625000 0.500000 0.200000 0.500000\n"
    coseg.export(output_directory, tmp_path / "voc", "voc", classes=2)
    for directory in ("SegmentationClass", "SegmentationObject"):
        with Image.open(tmp_path / "voc" / directory / "a.png") as image:
            assert (image.mode, np.unique(image).tolist()) == ("P", [0, 1])


def test_default_class_is_first_remaining_class(create_project, tmp_path):
    output_directory = create_project({"a.png": "rgb", "b.png": "rgb"})
    coseg.Project(output_directory).delete_class(1)
    result = coseg.export(output_directory, tmp_path / "dataset", "colmap")
    assert result.classes == {2: "class 2"} and "--class all" in result.notes[0]


def test_classes_of_separate_groups_get_distinct_ids(create_project, tmp_path):
    output_directory = create_project(
        {"x/1.png": "r", "x/2.png": "r", "y/1.png": "g", "y/2.png": "g"}, per_folder=True
    )
    assert coseg.export(output_directory, tmp_path / "dataset", "coco").classes == {
        1: "x class 1",
        2: "y class 1",
    }
    assert coseg.export(output_directory, tmp_path / "dataset", "cutout").instance_count == 4


@pytest.mark.parametrize("format", ["coco", "yolo", "yolo-boxes", "labelme", "voc"])
def test_training_formats_exclude_low_confidence_empty_image(
    create_project, low_confidence, tmp_path, format
):
    output_directory, destination = create_project(IMAGES), tmp_path / "dataset"
    assert coseg.export(output_directory, destination, format, keep_uncertain=True).empty == ("d.png",)
    assert list_excluded(coseg.export(output_directory, destination, format)) == ["d.png"]
    assert not list(destination.rglob("d.*"))
    (image,) = coseg.Project(output_directory).photos(empty=True)
    coseg.Project(output_directory).accept(image.id, image.revision)
    assert coseg.export(output_directory, destination, format).empty == ("d.png",)
    assert coseg.export(output_directory, destination, format, accepted_only=True).photos == ("d.png",)


def test_training_formats_exclude_image_with_low_confidence_instance(
    create_project, low_confidence, tmp_path
):
    output_directory = create_project(IMAGES)
    assert coseg.export(output_directory, tmp_path / "dataset", "coco", min_confidence=0.6).photos == (
        "sub/c.png",
    )
    result = coseg.export(output_directory, tmp_path / "dataset", "csv", min_confidence=0.6)
    assert (result.instance_count, list_excluded(result)) == (4, ["d.png"])


def test_changed_and_missing_images_are_reported_and_skipped(create_project, write_squares, tmp_path):
    output_directory = create_project(IMAGES)
    write_squares("a.png", "g")
    (tmp_path / "photos/b.png").unlink()
    command = [
        sys.executable,
        "-m",
        "coseg",
        "export",
        output_directory,
        "--format",
        "yolo",
        "-o",
        tmp_path / "dataset",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "Exported 2 images and 1 instance" in process.stdout
    assert "No instances in 1 image: d.png" in process.stdout
    assert "a.png: it has changed" in process.stderr
    assert "Not exported: b.png: " in process.stderr


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("cocoa", {}, "^format must be one of"),
        (["coco"], {}, "^format must be one of"),
        ("coco", {"val": "0.2"}, "^val must be float"),
        ("coco", {"classes": 1.5}, "^classes must be int"),
        ("coco", {"polygons": "no"}, "^polygons must be bool"),
        ("coco", {"progress": True}, "^progress must be"),
        ("csv", {"val": 0.2}, "^val applies to coco, yolo, yolo-boxes, voc"),
        ("yolo", {"polygons": True}, "^polygons applies to coco"),
        (
            "binary",
            {"keep_uncertain": True},
            "^keep_uncertain applies to coco, yolo, yolo-boxes, labelme, voc,",
        ),
        ("binary", {"keep_metadata": True}, "^keep_metadata applies to coco"),
        ("coco", {"seed": 0}, "^seed .* needs val"),
        ("coco", {"val": 20}, "^val .* below 1"),
        ("coco", {"min_confidence": float("nan")}, "from 0 to 1"),
        ("coco", {"classes": "1,goat"}, r"no class with 'goat'. The project has: 1 \(class 1\)"),
        ("coco", {"accepted_only": True}, "No image is left"),
        ("nerfstudio", {"transforms": "missing.json"}, "missing.json"),
    ],
)
def test_invalid_options_write_nothing(create_project, tmp_path, format, options, message):
    with pytest.raises(coseg.InputError, match=message):
        coseg.export(create_project(IMAGES), tmp_path / "new/set", format, **options)
    assert not (tmp_path / "new").exists()


def test_error_names_keep_uncertain_if_it_would_keep_an_image(create_project, low_confidence, tmp_path):
    with pytest.raises(coseg.OptionError, match=r"(?s)^keep_uncertain .*a\.png"):
        coseg.export(create_project({"a.png": "r", "b.png": "g"}), tmp_path / "dataset", "coco")


def test_as_dict_has_released_keys(create_project, low_confidence, tmp_path):
    result = coseg.export(create_project(IMAGES), tmp_path / "a.json", "coco")
    assert json.loads(json.dumps(result.as_dict())) == {
        "dest": str(tmp_path / "a.json"),
        "format": "coco",
        "classes": {"1": "class 1", "2": "class 2"},
        "photos": ["a.png", "b.png", "sub/c.png"],
        "instance_count": 6,
        "validation": [],
        "empty": [],
        "left_out": [{"name": "d.png", "cause": result.left_out[0].cause, "failed": False}],
        "notes": [],
        "next_command": [],
    }


def test_export_removes_earlier_files_and_keeps_user_files(create_project, tmp_path):
    output_directory, destination = create_project(IMAGES), tmp_path / "dataset"
    coseg.export(output_directory, destination, "voc")
    (destination / "JPEGImages/notes.txt").write_text("notes")
    coseg.export(output_directory, destination, "csv")
    assert list_visible_files(destination) == ["JPEGImages/notes.txt", "instances.csv"]
    assert sorted(path.name for path in destination.iterdir()) == [
        ".coseg-export.json",
        "JPEGImages",
        "instances.csv",
    ]


@pytest.mark.parametrize(
    "destination", ["photos", "photos/sub", "photos/a.png", "out", "out/masks/new", ".", "user.json"]
)
def test_inputs_project_and_other_files_are_never_replaced(create_project, tmp_path, destination):
    output_directory = create_project(IMAGES)
    (tmp_path / "user.json").write_text("{}")
    expected = read_files(tmp_path)
    for format in ("binary", "coco"):
        with pytest.raises(coseg.InputError):
            coseg.export(output_directory, tmp_path / destination, format)
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "message"), [("a.json", "has changed since"), ("b.png.png", "already exists")]
)
def test_modified_or_colliding_file_aborts_export(create_project, tmp_path, name, message):
    output_directory, destination = create_project(IMAGES), tmp_path / "dataset"
    coseg.export(output_directory, destination, "labelme")
    (destination / name).write_text("edited")
    expected = read_files(destination)
    with pytest.raises(coseg.InputError, match=message):
        coseg.export(output_directory, destination, "colmap")
    assert read_files(destination) == expected


def test_exported_images_used_as_inputs_are_not_replaced(create_project, create_method, tmp_path):
    coseg.export(create_project(IMAGES), tmp_path / "dataset", "coco")
    coseg.run(tmp_path / "dataset/images", tmp_path / "second", method=create_method())
    with pytest.raises(coseg.InputError, match="one of the project's inputs"):
        coseg.export(tmp_path / "second", tmp_path / "dataset", "csv")


def test_run_skips_export_inside_image_directory(create_project, create_method, tmp_path):
    output_directory = create_project(IMAGES)
    coseg.export(output_directory, tmp_path / "photos/set", "voc")
    assert len(coseg.run(tmp_path / "photos", output_directory, method=create_method()).photos) == len(IMAGES)


def test_interrupted_export_keeps_earlier_export(create_project, tmp_path):
    def raise_interrupt(stage, completed, total):
        if completed == 3:
            raise KeyboardInterrupt

    output_directory, destination = create_project(IMAGES), tmp_path / "dataset"
    coseg.export(output_directory, destination, "binary")
    expected = read_files(destination)
    with pytest.raises(KeyboardInterrupt):
        coseg.export(output_directory, destination, "voc", progress=raise_interrupt)
    assert read_files(destination) == expected


def test_image_edited_during_export_is_reported_as_failed(create_project, tmp_path):
    def edit_first_image(stage, completed, total):
        if (stage, completed) == ("Comparing", 1):
            project = coseg.Project(output_directory)
            image = project.photos()[0]
            project.save(image.id, image.instance_map[:, ::-1], image.segmentation.classes, image.revision)

    output_directory = create_project(IMAGES)
    (image,) = coseg.export(
        output_directory, tmp_path / "dataset", "yolo", progress=edit_first_image
    ).left_out
    assert (image.name, image.failed) == ("a.png", True)


@pytest.mark.parametrize(
    ("format", "name", "message"),
    [("voc", "set.zip", "a directory for voc"), ("csv", "set.xlsx", "or a .csv file")],
)
def test_destination_with_file_suffix_is_not_created_as_directory(
    create_project, tmp_path, format, name, message
):
    with pytest.raises(coseg.InputError, match=message):
        coseg.export(create_project(IMAGES), tmp_path / name, format)
    assert not (tmp_path / name).exists()


def test_unmodified_single_file_is_replaced(create_project, tmp_path):
    output_directory = create_project(IMAGES)
    for classes, rows in (("all", 6), (2, 2)):
        coseg.export(output_directory, tmp_path / "objects.csv", "csv", classes=classes)
        assert len((tmp_path / "objects.csv").read_bytes().splitlines()) == 1 + rows


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("a;-b", "a;'-b"),
        ("007", "'007"),
        ("1-2", "'1-2"),
        ("March 3", "'March 3"),
        ("TRUE", "'TRUE"),
        ('12" pipe, bent', '12" pipe, bent'),
    ],
)
def test_csv_escapes_formulas_and_non_text_values(create_project, tmp_path, name, cell):
    coseg.export(create_project({"+1.png": "r", "2.png": "r"}, names=[name]), tmp_path / "t.csv", "csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["photo"], row["class_name"]) for row in csv.DictReader(file)] == [
            ("'+1.png", cell),
            ("2.png", cell),
        ]


def test_yaml_and_labelmap_escape_names(create_project, tmp_path):
    names = ['# a: "b" \\n 😀', "background", "1e3"]
    output_directory = create_project(
        {"#1.png": "rgb", "_1.png": "rgb", "a/b.png": "rgb", "a__b.png": "rgb"}, names=names
    )
    coseg.export(output_directory, tmp_path / "no # yes", "yolo", val=0)
    content = yaml.safe_load((tmp_path / "no # yes/data.yaml").read_bytes())
    assert content == {"train": "images/train", "val": "images/train", "names": dict(enumerate(names))}
    assert list_visible_files(tmp_path / "no # yes/labels/train") == [
        "_1.txt",
        "_1~2.txt",
        "a__b.txt",
        "a__b~2.txt",
    ]

    assert len(coseg.export(output_directory, tmp_path / "voc", "voc").notes) == 2
    assert (tmp_path / "voc/labelmap.txt").read_text("utf-8").splitlines() == [
        "background:0,0,0::",
        '_ a_ "b" _n 😀:128,0,0::',
        "background~2:0,128,0::",
        "1e3:128,128,0::",
    ]


def test_voc_omits_instance_mask_above_254_instances(create_project, tmp_path):
    result = coseg.export(create_project({"a.png": "r" * 255, "b.png": "r"}), tmp_path / "voc", "voc")
    assert list_visible_files(tmp_path / "voc/SegmentationObject") == ["b.png"]
    assert list_visible_files(tmp_path / "voc/SegmentationClass") == ["a.png", "b.png"]
    assert "a.png" in result.notes[0]
