import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import coseg
from benchmarks.datasets.rendered import ROOM_CLASSES, render_room
from coseg.io.masks import PALETTE
from coseg.io.model_files import write_model
from coseg.networks.dinov2 import DEFAULT_MODEL, Dinov2Blocks
from coseg.scenes.features import SceneFeatureExtractor
from coseg.scenes.grammar import Grammar
from coseg.scenes.method import SceneParser
from coseg.scenes.model import SceneModel
from coseg.scenes.parsing import ParseConfig
from coseg.scenes.potentials import fit_tables

EXAMPLE = render_room(0, 120)


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images" / "a").mkdir(parents=True)
    for seed, name in enumerate(("a/one.png", "two.png"), 20):
        Image.fromarray(render_room(seed).rgb).save(tmp_path / "images" / name)
    return tmp_path / "images"


def train_color_model(mask, classes=ROOM_CLASSES, **options):
    return coseg.scene.train(EXAMPLE.rgb, mask, classes=classes, deep=False, **options).model


def test_commands_train_and_parse_without_onnx_runtime(tmp_path, images):
    (tmp_path / "masks").mkdir()
    Image.fromarray(render_room(21).mask).save(tmp_path / "masks" / "two.png")
    (tmp_path / "classes.txt").write_text(
        "\r\n".join([*ROOM_CLASSES, "<b>lamp", ""]), "utf-8-sig", newline=""
    )

    def run_command(arguments):
        command = [sys.executable, "-X", "importtime", "-m", "coseg", "scene", *arguments.split()]
        process = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
        assert "onnxruntime" not in process.stderr
        return process.stdout

    (tmp_path / "mine.toml").write_text(run_command("grammar"))
    output = run_command(
        "train images masks --classes classes.txt --grammar mine.toml --no-deep --device auto -o m"
    )
    assert "Skipped 1 image with no mask" in output
    assert "will not be predicted: <b>lamp" in output
    (group,) = json.loads(run_command("parse m images -o out --device auto --json"))["groups"]
    assert {entry["id"]: entry["name"] for entry in group["classes"]} == dict(enumerate(ROOM_CLASSES, 1))
    assert np.mean(np.array(Image.open(tmp_path / "out/masks/a/one.png")) == render_room(20).mask) > 0.85
    assert np.array(Image.open(tmp_path / "out/depth/a/one.png")).shape == (180, 240)
    graph = json.loads((tmp_path / "out/graphs/a/one.json").read_text())
    assert {"label", "probability", "position", "depth"} <= graph["nodes"][0].keys()
    assert {"part-of", "on", "above"} <= {edge["relation"] for edge in graph["edges"]}


def test_graph_files_follow_edits_and_deleted_images(tmp_path, images, room_model, create_method):
    out = tmp_path / "out"
    coseg.scene.parse(room_model, images, out)
    project = coseg.Project(out)
    project.rename_class(ROOM_CLASSES.index("door") + 1, "<i>gate")
    project.write_report()
    assert "<i>gate" in (out / "graphs/two.json").read_text()
    report = (out / "report.html").read_text("utf-8")
    assert report.count('aria-label="Parse graph"') == report.count('class="floor"') == 2
    assert "<i>gate" not in report
    assert "&lt;i&gt;gate" in report
    assert len(coseg.export(out, tmp_path / "coco", "coco").photos) == 2

    (images / "a/one.png").unlink()
    (out / "graphs/two.json").unlink()
    coseg.scene.parse(room_model, images, out)
    assert [path.name for path in (out / "graphs").iterdir()] == ["two.json"]
    coseg.run(images, out, method=create_method())
    assert not (out / "graphs").exists()


def test_index_palette_and_color_masks_give_equal_models():
    palette_mask = Image.fromarray(EXAMPLE.mask)
    palette_mask.putpalette(PALETTE.tobytes())
    colors = np.array([(0, 0, 0), *((20 * class_id, 7, 9) for class_id in range(1, 11))], np.uint8)
    color_classes = [
        f"{name} #{colors[class_id].tobytes().hex()}" for class_id, name in enumerate(ROOM_CLASSES, 1)
    ]
    expected = train_color_model(EXAMPLE.mask).to_arrays()
    for mask, classes in (
        (palette_mask, ROOM_CLASSES),
        (PALETTE[EXAMPLE.mask], ROOM_CLASSES),
        (colors[EXAMPLE.mask], color_classes),
    ):
        np.testing.assert_equal(train_color_model(mask, classes).to_arrays(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ROOM_CLASSES[:4]}, "contains the id 5, but there are only 4 classes"),
        ({"mask": EXAMPLE.mask[:50]}, "is 120 x 50 pixels"),
        ({"mask": EXAMPLE.mask * 0}, "have no labels"),
        ({"mask": np.where(EXAMPLE.mask > 1, 255, 0)}, "have no labels"),
        ({"mask": np.dstack([EXAMPLE.mask * 0 + 9, EXAMPLE.mask, EXAMPLE.mask])}, "the color #090101"),
        ({"classes": ["Unlabeled", *ROOM_CLASSES]}, "Omit id 0"),
        ({"classes": ["wall", "", "floor"]}, "Line 2 of classes has no name"),
        ({"classes": ["wall", "Wall"]}, "repeats 'Wall'"),
        ({"classes": ["0 wall", "1 floor"]}, "numbers its lines"),
        ({"classes": [1, 2]}, "classes must be"),
        ({"mask": 3}, "masks must be"),
        ({"model": "a/b"}, "model has no effect with deep=False"),
        ({"device": "cuda"}, "device has no effect with deep=False"),
    ],
)
def test_invalid_training_input_raises_input_error(options, message):
    with pytest.raises(coseg.InputError, match=re.escape(message)):
        train_color_model(**{"mask": EXAMPLE.mask} | options)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("start", "random"),
        ("clusters", 1),
        ("clusters", 2.5),
        ("without", "guidance,crf"),
        ("without", ["crf"]),
        ("device", "gpu"),
        ("device", "cuda"),
    ],
)
def test_invalid_parse_option_is_named(room_model, parameter, value):
    with pytest.raises(coseg.OptionError, match=f"^{parameter} "):
        coseg.scene.parse(room_model, EXAMPLE.rgb, **{parameter: value})


def test_device_reaches_both_networks_and_changes_cache_key(monkeypatch):
    devices = []

    def create_network(*args, device):
        devices.append(device)
        return Dinov2Blocks(*args)

    monkeypatch.setattr("coseg.scenes.features.Dinov2Blocks", create_network)
    monkeypatch.setattr("coseg.scenes.features.resolve_device", lambda device: device)
    model = coseg.scene.train(
        EXAMPLE.rgb, EXAMPLE.mask, classes=ROOM_CLASSES, model=DEFAULT_MODEL, device="cuda"
    ).model
    coseg.scene.parse(model, EXAMPLE.rgb, device="coreml")
    assert devices == ["cuda", "cuda", "coreml", "coreml"]
    assert (
        SceneFeatureExtractor(DEFAULT_MODEL, "cuda").cache_key
        != SceneFeatureExtractor(DEFAULT_MODEL).cache_key
    )


def test_recipe_equals_that_of_existing_projects():
    ones = np.ones(2, np.float32)
    model = SceneModel(("a", "b"), Grammar.parse(""), ones, ones, fit_tables([], 2), ones, ones, None)
    assert (
        SceneParser(model, ParseConfig("graph", 9, ("guidance",))).recipe
        == "c2a8fad99dfe59dc064e1b27ba0affcd65d2ec2e0900de8e8ae75359ec12aed9"
    )


def test_model_file_cannot_overwrite_input(tmp_path):
    classes = tmp_path / "classes.txt"
    classes.write_text("\n".join(ROOM_CLASSES))
    with pytest.raises(coseg.InputError, match="one of the inputs"):
        train_color_model(EXAMPLE.mask, classes, out=classes)
    assert classes.read_text() == "\n".join(ROOM_CLASSES)


def test_model_file_is_versioned_plain_arrays(tmp_path, room_model):
    with np.load(room_model, allow_pickle=False) as archive:
        assert all(archive[key].dtype.kind in "fiU" for key in archive.files)
        assert {"area", "context", "pair_centroid", "pair_area", "pair_context"} <= set(archive.files)
    write_model(tmp_path / "newer", "scene", 99, {})
    (tmp_path / "truncated").write_bytes(room_model.read_bytes()[:500])
    for name, message in ("newer", "version 99"), ("truncated", "damaged|corrupt"):
        with pytest.raises(coseg.InputError, match=message):
            coseg.scene.parse(tmp_path / name, EXAMPLE.rgb, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (5, 4)])
@pytest.mark.parametrize("start", ["kmeans", "mean-shift", "graph"])
def test_tiny_uniform_images_are_parsed(room_model, shape, start):
    parsing = coseg.scene.parse(room_model, np.full((*shape, 3), 200, np.uint8), start=start)
    assert parsing.photos[0].segmentation.mask.all()
    assert parsing.scene(parsing.photos[0]).nodes[-1].kind == "scene"


def test_training_accepts_three_labeled_pixels():
    mask = np.zeros_like(EXAMPLE.mask)
    mask[10, 10:12], mask[60, 60] = 1, 2
    training = coseg.scene.train(EXAMPLE.rgb, mask, classes=ROOM_CLASSES, model=DEFAULT_MODEL)
    assert training.model.unseen_classes == list(ROOM_CLASSES[2:])
