"""Each format, loaded by the tool that it is for."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import coseg
from coseg.io.annotations import read_annotations

# pycocotools' decoder predates NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

TEST_DIRECTORY = Path(__file__).parent
READER_ENVIRONMENT = Path(os.environ.get("COSEG_READERS", TEST_DIRECTORY.parents[1] / ".venv-readers"))


@pytest.fixture(scope="module")
def loaded_exports(synthetic_project, mixed_project):
    """For each format and image, the pixels and the labeled shapes that the format's own tool loads."""
    python = READER_ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        pytest.skip("needs the environment of readers that .ci/run makes")
    root = synthetic_project.output_directory.parent
    formats = "yolo", "yolo-boxes", "labelme", "voc", "coco", "colmap"
    results = [coseg.export(synthetic_project.output_directory, root / format, format) for format in formats]
    results.append(coseg.export(synthetic_project.output_directory, root / "coco-split", "coco", val=0.3))
    results.append(coseg.export(mixed_project.output_directory, root / "colmap-mixed", "colmap"))
    commands = {result.dest.name: result.next_command for result in results}
    (root / "commands.json").write_text(json.dumps(commands))
    subprocess.run([python, TEST_DIRECTORY / "readers.py", root], check=True)
    with np.load(root / "read.npz") as arrays:
        return {
            format: {
                name: (
                    arrays[f"arr_{offset}"],
                    [(label, arrays[f"arr_{index}"]) for index, label in enumerate(labels, offset + 1)],
                )
                for name, (offset, labels) in images.items()
            }
            for format, images in json.loads((root / "read.json").read_text()).items()
        }


def match_instances(synthetic_project, loaded):
    """Yield each loaded shape with its expected mask. Images are matched by their oriented pixels."""
    assert len(loaded) == len(synthetic_project.ground_truths)
    for name, ground_truth in synthetic_project.ground_truths.items():
        matches = [
            instances
            for rgb, instances in loaded.values()
            if rgb.shape == ground_truth.rgb.shape and np.abs(rgb - ground_truth.rgb.astype(int)).mean() < 2
        ]
        assert len(matches) == 1, name
        assert len(matches[0]) == len(ground_truth.instances), name
        sorted_instances = (
            sorted(instances, key=lambda entry: compute_box_area(entry[1]))
            for instances in (matches[0], ground_truth.instances)
        )
        for (label, shape), (expected_label, expected_mask) in zip(*sorted_instances, strict=True):
            assert label == expected_label
            yield shape, expected_mask


def compute_box_area(shape):
    """Return the area of a box, or of a mask's bounding box."""
    return np.prod(shape[2:] - shape[:2] if shape.ndim == 1 else cv2.boundingRect(shape.astype(np.uint8))[2:])


def compute_iou(actual, expected):
    return (actual & expected).sum() / (actual | expected).sum()


@pytest.mark.parametrize("format", ["labelme", "voc", "coco", "coco-split"])
def test_masks_round_trip_exactly(synthetic_project, loaded_exports, format):
    assert all(np.array_equal(*pair) for pair in match_instances(synthetic_project, loaded_exports[format]))
    assert "a/images/é 猫.jpg" in loaded_exports[format]


def test_yolo_polygons_keep_holes_and_components(synthetic_project, loaded_exports):
    assert (
        min(compute_iou(*pair) for pair in match_instances(synthetic_project, loaded_exports["yolo"])) >= 0.98
    )


def test_yolo_polygons_are_accurate_when_truncated_as_in_ultralytics(synthetic_project, tmp_path):
    coseg.export(synthetic_project.output_directory, tmp_path, "yolo", val=0)
    rows = (tmp_path / "labels/train/a__1.txt").read_text().splitlines()
    for row, (_, mask) in zip(rows, synthetic_project.ground_truths["a/1.jpg"].instances, strict=True):
        polygon = (np.array(row.split()[1:], np.float32).reshape(-1, 2) * (160, 120)).astype(np.int32)
        assert len(polygon) >= 3
        assert compute_iou(cv2.fillPoly(np.zeros((120, 160), np.uint8), [polygon], 1) > 0, mask) >= 0.98
    assert "val: images/train\n" in (tmp_path / "data.yaml").read_text("utf-8")


def test_yolo_boxes_match_instances(synthetic_project, loaded_exports):
    for box, mask in match_instances(synthetic_project, loaded_exports["yolo-boxes"]):
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        assert box == pytest.approx([x, y, x + width, y + height], abs=0.01)


def test_colmap_keeps_only_foreground_keypoints(synthetic_project, loaded_exports):
    assert loaded_exports["colmap"].keys() == synthetic_project.ground_truths.keys()
    for name, (rgb, features) in loaded_exports["colmap"].items():
        ground_truth, keypoints = synthetic_project.ground_truths[name], dict(features)
        assert np.abs(rgb - ground_truth.undo_orientation(ground_truth.rgb).astype(int)).mean() < 2, name
        x, y = keypoints["all"].astype(int).T
        foreground_keypoints = keypoints["all"][
            ground_truth.undo_orientation(ground_truth.get_class_mask(1))[y, x]
        ]
        assert len(foreground_keypoints) > 10 or name == "empty.jpg"
        assert np.array_equal(keypoints["masked"], foreground_keypoints), name


def test_colmap_loads_every_image_of_mixed_directory_with_aligned_mask(mixed_project, loaded_exports):
    converted_names = {
        "a.heic": "a.heic.jpg.jpg",
        "b.webp": "b.webp.jpg",
        "c.avif": "c.avif.jpg",
        "d.gif": "d.gif.png",
    }
    assert len(loaded_exports["colmap-mixed"]) == len(mixed_project.ground_truths)
    for name, ground_truth in mixed_project.ground_truths.items():
        rgb, features = loaded_exports["colmap-mixed"][converted_names.get(name, name)]
        expected_rgb, expected_mask = ground_truth.rgb, ground_truth.get_class_mask(1)
        if name not in converted_names:
            expected_rgb, expected_mask = (
                ground_truth.undo_orientation(expected_rgb),
                ground_truth.undo_orientation(expected_mask),
            )
        assert np.abs(rgb - expected_rgb.astype(int)).mean() < 2, name
        keypoints = dict(features)
        x, y = keypoints["all"].astype(int).T
        assert len(keypoints["masked"]) > 10
        assert np.array_equal(keypoints["masked"], keypoints["all"][expected_mask[y, x]]), name


def test_coco_next_command_runs(synthetic_project, loaded_exports):
    program, *arguments = json.loads(
        (synthetic_project.output_directory.parent / "commands.json").read_text()
    )["coco"]
    executable = READER_ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / program
    output = subprocess.run([executable, *arguments], check=True, capture_output=True).stdout
    assert f"length: {len(synthetic_project.ground_truths)}".encode() in output


@pytest.mark.parametrize("polygons", [False, True])
def test_coco_in_pycocotools(synthetic_project, tmp_path, polygons):
    coseg.export(synthetic_project.output_directory, tmp_path, "coco", polygons=polygons)
    coco, loaded = COCO(tmp_path / "annotations/instances_default.json"), {}
    for image in coco.imgs.values():
        instances = []
        for annotation in coco.imgToAnns[image["id"]]:
            mask = np.ascontiguousarray(coco.annToMask(annotation))
            assert (annotation["area"], annotation["bbox"], annotation["iscrowd"]) == (
                mask.sum(),
                [*cv2.boundingRect(mask)],
                0,
            )
            assert isinstance(annotation["segmentation"], list) == polygons
            instances.append((coco.cats[annotation["category_id"]]["name"], mask > 0))
        path = tmp_path / "images/default" / image["file_name"]
        loaded[image["file_name"]] = np.asarray(Image.open(path)), instances
    assert all(np.array_equal(*pair) for pair in match_instances(synthetic_project, loaded))
    assert len(coco.anns) == 4 * (len(loaded) - 1)
    copy = tmp_path / "images/default/a/1.jpg"
    assert np.array_equal(Image.open(copy), Image.open(synthetic_project.image_directory / "a/1.jpg"))
    assert not copy.samefile(synthetic_project.image_directory / "a/1.jpg")


@pytest.mark.parametrize(
    ("format", "destination"), [("coco", "dataset"), ("coco", "single.json"), ("labelme", "dataset")]
)
def test_export_reads_back_as_examples(synthetic_project, tmp_path, format, destination):
    result = coseg.export(synthetic_project.output_directory, tmp_path / destination, format)
    annotations = read_annotations(tmp_path / destination, result.classes)
    assert annotations.class_names == result.classes
    examples = annotations.match_images(list(synthetic_project.ground_truths))
    for name, ground_truth in synthetic_project.ground_truths.items():
        classes, instances = examples[name].rasterize()
        assert np.array_equal(classes, ground_truth.get_class_mask(1) + 2 * ground_truth.get_class_mask(2))
        assert instances.max() == len(ground_truth.classes)


def read_binary_mask(path):
    with Image.open(path) as image:
        assert image.mode == "L"
        assert set(np.unique(image)) <= {0, 255}
        return np.asarray(image) > 0


def test_binary_masks_match_foreground(synthetic_project, tmp_path):
    assert coseg.export(synthetic_project.output_directory, tmp_path, "binary").empty == ("empty.jpg",)
    for image in coseg.Project(synthetic_project.output_directory).photos():
        assert np.array_equal(
            read_binary_mask(tmp_path / image.mask_name), synthetic_project.ground_truths[image.name].ids > 0
        )


def test_colmap_masks_align_with_stored_pixels(synthetic_project, tmp_path):
    assert coseg.export(synthetic_project.output_directory, tmp_path, "colmap").empty == ("empty.jpg",)
    for name, ground_truth in synthetic_project.ground_truths.items():
        assert np.array_equal(
            read_binary_mask(tmp_path / f"{name}.png"),
            ground_truth.undo_orientation(ground_truth.get_class_mask(1)),
        ), name


def test_cutouts_are_opaque_inside_and_transparent_outside(synthetic_project, tmp_path):
    assert coseg.export(synthetic_project.output_directory, tmp_path / "full", "cutout").empty == (
        "empty.jpg",
    )
    for image in coseg.Project(synthetic_project.output_directory).photos():
        ground_truth, rgba = (
            synthetic_project.ground_truths[image.name],
            np.asarray(Image.open(tmp_path / "full" / image.mask_name)),
        )
        mask = (ground_truth.ids > 0).view(np.uint8)
        eroded, dilated = (operation(mask, np.ones((5, 5))) > 0 for operation in (cv2.erode, cv2.dilate))
        assert (rgba[eroded, 3] == 255).all()
        assert (np.abs(rgba[eroded, :3] - ground_truth.rgb[eroded].astype(int)) < 12).all()
        assert not rgba[~dilated].any()

    coseg.export(
        synthetic_project.output_directory, tmp_path / "instances", "cutout", per_instance=True, classes="all"
    )
    assert len(list((tmp_path / "instances").rglob("*.png"))) == 4 * (
        len(synthetic_project.ground_truths) - 1
    )
    full_cutout, instance_cutout = (
        np.asarray(Image.open(tmp_path / name)) for name in ("full/a/1.png", "instances/a/1_2.png")
    )
    x, y, width, height = cv2.boundingRect(full_cutout[:75, 100:, 3].copy())
    assert instance_cutout.shape == (height, width, 4)
    assert (
        np.abs(
            instance_cutout[..., 3] - full_cutout[y : y + height, 100 + x : 100 + x + width, 3].astype(int)
        ).mean()
        < 1
    )


def test_csv_rows_match_instances(synthetic_project, tmp_path):
    coseg.export(synthetic_project.output_directory, tmp_path / "instances.csv", "csv")
    with (tmp_path / "instances.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4 * (len(synthetic_project.ground_truths) - 1)
    for row in rows:
        ground_truth = synthetic_project.ground_truths[row["photo"]]
        label, mask = ground_truth.instances[list(ground_truth.classes).index(int(row["instance"]))]
        measurements = [int(row[key]) for key in ("x", "y", "width", "height", "area")]
        assert measurements == [*cv2.boundingRect(mask.view(np.uint8)), mask.sum()]
        assert (row["class_name"], row["state"]) == (label, "edited")


@pytest.mark.parametrize("in_place", [True, False])
def test_nerfstudio_copy_references_masks_and_original_files(synthetic_project, tmp_path, in_place):
    scene, names = tmp_path / "scene", ["rotated/6.jpg", "a/images/é 猫.jpg", "empty.jpg"]
    shutil.copytree(synthetic_project.image_directory, scene / "images")
    (scene / "images_4").mkdir()
    for name in names:
        Image.open(scene / "images" / name).reduce(4).save(scene / "images_4" / Path(name).name)
    paths = [f"images/{name}" for name in [*names, "unknown.jpg"]]
    frames = [{"file_path": path, "transform_matrix": [[0.1, index]]} for index, path in enumerate(paths)]
    original = json.dumps({"fl_x": 1.5, "ply_file_path": "p.ply", "frames": frames, "train_filenames": paths})
    (scene / "transforms.json").write_text(original)

    destination = scene if in_place else tmp_path / "elsewhere"
    for _ in range(2):
        result = coseg.export(
            synthetic_project.output_directory,
            destination,
            "nerfstudio",
            transforms=scene / "transforms.json",
        )
    assert (scene / "transforms.json").read_text() == original
    assert result.empty == ("empty.jpg",)
    assert "unknown.jpg" in result.notes[0]
    copy = json.loads(
        (destination / ("transforms_masked.json" if in_place else "transforms.json")).read_text()
    )
    assert (copy["fl_x"], (destination / copy["ply_file_path"]).resolve()) == (1.5, scene.resolve() / "p.ply")
    assert copy["train_filenames"] == [frame["file_path"] for frame in copy["frames"]]
    for index, (name, frame) in enumerate(zip(names, copy["frames"], strict=True)):
        mask = synthetic_project.ground_truths[name].undo_orientation(
            synthetic_project.ground_truths[name].get_class_mask(1)
        )
        assert frame["transform_matrix"] == [[0.1, index]]
        assert (destination / frame["file_path"]).samefile(scene / "images" / name)
        assert np.array_equal(read_binary_mask(destination / frame["mask_path"]), mask)
        downscaled = read_binary_mask(destination / "masks_4" / Path(frame["mask_path"]).name)
        assert (
            downscaled != (np.asarray(Image.fromarray(mask * np.uint8(255)).reduce(4)) > 127)
        ).mean() < 0.01
    assert not (destination / "masks_2").exists()


@pytest.mark.parametrize("destination_name", ["scene", "masked scene"])
def test_nerfstudio_next_command_uses_masks_with_default_options(
    write_squares, create_method, tmp_path, destination_name
):
    scene = tmp_path / "scene"
    write_squares("a.png", "r")
    write_squares("b.png", "rr")
    shutil.copytree(tmp_path / "photos", scene / "images")
    frames = [{"file_path": "images/a.png"}, {"file_path": str(scene / "images/b.png")}]
    original = json.dumps({"frames": frames})
    (scene / "transforms.json").write_text(original)
    coseg.run(scene / "images", tmp_path / "out", method=create_method())
    for _ in range(2):
        result = coseg.export(tmp_path / "out", tmp_path / destination_name, "nerfstudio")

    assert (scene / "transforms.json").read_text() == original
    assert result.next_command[:-1] == ("ns-train", "nerfacto", "--data")
    # nerfstudio reads a `.json` argument itself, and resolves its paths against its directory.
    transforms = Path(result.next_command[-1])
    assert transforms.name == ("transforms_masked.json" if destination_name == "scene" else "transforms.json")
    assert tmp_path.name not in transforms.read_text()
    for frame, name in zip(json.loads(transforms.read_text())["frames"], ["a.png", "b.png"], strict=True):
        assert (transforms.parent / frame["file_path"]).samefile(scene / "images" / name)
        expected = np.asarray(Image.open(scene / "images" / name))[..., 0] == 255
        assert np.array_equal(read_binary_mask(transforms.parent / frame["mask_path"]), expected)


def test_nerfstudio_ignores_transforms_of_another_scene(create_project, tmp_path):
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": [{"file_path": "images/other.png"}]}))
    result = coseg.export(create_project({"a.png": "r", "b.png": "r"}), tmp_path / "masks", "nerfstudio")
    assert result.next_command == () and "--transforms" in result.notes[0]
