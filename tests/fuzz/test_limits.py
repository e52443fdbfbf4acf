"""A value just beyond each limit in docs/limits.md is rejected with its cause, and nothing is written.

The image size limit is tested in tests/io, and the request size limit in tests/editor.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.editor.server import serve_project
from coseg.io.files import MAX_JSON_BYTES, MAX_TEXT_BYTES
from coseg.io.model_files import MAX_MODEL_BYTES
from coseg.storage.database import open_database
from coseg.storage.layout import OutputLayout
from tests.conftest import ColorMethod
from tests.editor.test_server import Client
from tests.fuzz.targets import IMAGE, create_project

BOXES = [(0, 0, 32, 32), (40, 0, 32, 32)]


def write_file(content, name="input.json"):
    """An integer `content` is the size of a sparse file."""
    with Path(name).open("wb") as stream:
        stream.truncate(content) if isinstance(content, int) else stream.write(content.encode())
    return name


def write_image(pixels, name="input/a.png"):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name)
    return name


def run_discovery(**options):
    coseg.run(write_image(IMAGE, "input-images/a.png"), "out/run", **{"method": ColorMethod()} | options)


def run_with_labelme(shapes):
    run_discovery(
        examples=write_file(
            json.dumps({"imagePath": "a.png", "imageWidth": 80, "imageHeight": 40, "shapes": shapes})
        )
    )


def create_shape(label="a", points=((0, 0), (9, 0), (9, 9))):
    return {"label": label, "points": points}


def train_scene(classes=("a", "b"), **options):
    coseg.scene.train(
        IMAGE, np.ones((40, 80), np.uint8), classes=classes, deep=False, **{"out": "out"} | options
    )


def run_texture(**options):
    coseg.texture(IMAGE, "out.png", method="texton", **options)


def create_scribbles(count):
    labels = np.zeros((40, 80), np.uint8)
    labels[0, :count], labels[9, :40] = 1, 2
    return labels


LIMITS = {
    "from 1 to 254": lambda: run_discovery(method="consensus", classes=255),
    "up to 254 names": lambda: run_discovery(names=map(str, range(255))),
    "1 to 200 characters": lambda: run_discovery(names=["a" * 201]),
    "Class ids go up to 254": lambda: run_discovery(examples=write_image(np.full((40, 80), 256, np.uint16))),
    "from 0 to 255": lambda: run_discovery(scribbles=write_image(np.full((40, 80), 256, np.uint16))),
    "colors, so it is not a mask": lambda: run_discovery(examples=write_image(IMAGE)),
    "The limit is 254": lambda: run_with_labelme([create_shape(f"c{i}") for i in range(255)]),
    "name has over 200": lambda: run_with_labelme([create_shape("a" * 201)]),
    "over 65,535 shapes": lambda: run_with_labelme([create_shape()] * 65536),
    "1,000,000 points": lambda: run_with_labelme([create_shape(points=[(0, 0)] * 1_000_001)]),
    "5,000,000 pixels long": lambda: run_with_labelme(
        [create_shape(points=[(-300, -300), (300, 300)] * 2100)]
    ),
    "limit of 250 MB": lambda: run_discovery(examples=write_file(MAX_JSON_BYTES + 1)),
    "not valid JSON": lambda: run_discovery(examples=write_file("[" * 100_000)),
    "proposal_count .* 50": lambda: run_discovery(method="multisearch", proposal_count=51),
    "workers must be at least 1": lambda: run_discovery(workers=0),
    "cache.limit must be 0 or more": lambda: run_discovery(cache_limit=-1),
    "Give 2 to 254": lambda: train_scene(list(map(str, range(255)))),
    "at most 200 printable": lambda: train_scene(["a", "b" * 201]),
    "classes.txt: it is over the limit of 100 kB": lambda: train_scene(
        write_file(MAX_TEXT_BYTES + 1, "input-classes.txt")
    ),
    "toml: it is over the limit of 100 kB": lambda: train_scene(
        grammar=write_file(MAX_TEXT_BYTES + 1, "input.toml")
    ),
    "2,000 dots": lambda: train_scene(grammar=write_file("a." * 2001 + "a = 1", "input.toml")),
    "must not end in .sqlite": lambda: train_scene(out="out/coseg.sqlite"),
    "because input.json is a file": lambda: train_scene(out=write_file("") + "/model"),
    "limit of 100 MB": lambda: coseg.scene.parse(write_file(MAX_MODEL_BYTES + 1), IMAGE, "out"),
    "from 2 to 500": lambda: coseg.scene.parse("model", IMAGE, "out", clusters=501),
    "the maximum is 32": lambda: run_texture(samples=[IMAGE] * 33),
    "at least 2 classes": lambda: run_texture(samples=[IMAGE]),
    "at least 32 x 32": lambda: run_texture(samples=[IMAGE, IMAGE[:31]]),
    "must cover at least 32": lambda: run_texture(scribbles=create_scribbles(31)),
    "from 0 to 100": lambda: run_texture(boxes=BOXES, smoothness=101),
}


@pytest.mark.parametrize("message", LIMITS)
def test_exceeded_limit_is_named_and_nothing_is_written(message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(coseg.InputError, match=message):
        LIMITS[message]()
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith("input")] == []


@pytest.mark.parametrize(
    ("points", "radius", "message"),
    [
        ([(0, 0)] * 50_001, 1, b"50000"),
        ([(0, 0)], 5001, b"5000"),
        ([(0, 0), (1001, 0)] * 501, 0, b"too long"),
        ([(0, 0)] * 201, 5000, b"too long"),
    ],
    ids=["points", "radius", "length", "area"],
)
def test_stroke_over_limit_is_rejected(tmp_path, points, radius, message):
    with serve_project(create_project(tmp_path)) as address:
        client = Client(address)
        image_route, action = (
            client.get_image_route("b.png"),
            {"kind": "brush", "points": points, "radius": radius, "class_id": 1},
        )
        stamp = client(f"{image_route}/objects")["stamp"]
        status, response = client.send(f"api/{image_route}/edit", {"stamp": stamp, "action": action})
        assert status in (400, 422) and message in response
        assert client(f"{image_route}/objects")["stamp"] == stamp


def test_group_is_limited_to_254_classes(tmp_path):
    project = create_project(tmp_path)
    with open_database(OutputLayout(project.out)) as database, database.begin_write():
        for class_id in range(3, 254):
            database.classes.save("", class_id, str(class_id))
    assert project.add_class().id == 254
    with pytest.raises(coseg.InputError, match="254 classes"):
        project.add_class()
