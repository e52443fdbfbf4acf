"""The input files that the documentation's examples refer to."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import coseg
from coseg.api.demo_images import compose_images


@pytest.fixture(scope="session")
def _input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs")
    save_image = partial(_save_image, directory)
    _save_demo_images(save_image)
    _save_textures(save_image)
    _save_rooms(save_image)
    (directory / "classes.txt").write_text("wall\nfloor\ntable\n")
    frames = [{"file_path": f"images/{path.name}"} for path in (directory / "scan" / "images").iterdir()]
    (directory / "scan" / "transforms.json").write_text(json.dumps({"frames": frames}))

    coseg.run(directory / "photos", directory / "out", classes=2, names="cup,coin")
    shutil.copytree(directory / "out" / "masks", directory / "truth")
    with Image.open(directory / "truth" / "bricks.png") as mask:
        save_image("masks/bricks.png", mask)
    training_paths = (directory / name for name in ("rooms", "room-masks", "rooms.model"))
    coseg.scene.train(*training_paths, classes=directory / "classes.txt", deep=False)
    return directory


@pytest.fixture
def working_directory(_input_directory, tmp_path, monkeypatch):
    """Change to a new directory that holds a copy of the input files."""
    monkeypatch.chdir(shutil.copytree(_input_directory, tmp_path / "work"))


def _save_image(directory, name, image):
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(directory / name)


def _save_demo_images(save_image):
    images = dict(compose_images())
    for name in ("bricks", "gravel", "launch pad", "table"):
        save_image(f"photos/{name}.jpg", images[name])
    save_image("more-photos/lawn.jpg", images["lawn"])
    save_image("photo.jpg", images["launch pad"])
    for index, name in enumerate(("launch pad", "path"), 1):
        save_image(f"products/IMG_{index:04}.JPG", images[name])
    for index, name in enumerate(("launch pad", "grass")):
        save_image(f"scan/images/{index}.jpg", images[name])
    scribbles = Image.new("RGBA", images["launch pad"].size)
    ImageDraw.Draw(scribbles).line((130, 170, 210, 170), "red", 5)
    ImageDraw.Draw(scribbles).line((400, 50, 400, 400), "blue", 5)
    save_image("strokes.png", scribbles)
    save_image("strokes/launch pad.png", scribbles)


def _save_textures(save_image):
    left, right = data.brick()[:280], data.gravel()[:280]
    save_image("tissues/fat.png", Image.fromarray(left[:96, -96:]))
    save_image("tissues/muscle.png", Image.fromarray(right[:96, -96:]))
    mosaic = Image.fromarray(np.hstack([left[:, :190], right[:, :190]]))
    for name in ("slide.tif", "field.jpg", "survey/north.jpg"):
        save_image(name, mosaic)


def _save_rooms(save_image):
    colors = np.array([(0, 0, 0), (210, 200, 180), (90, 90, 110), (140, 80, 30)], np.uint8)
    for index, name in enumerate(("rooms/a", "rooms/b", "new-rooms/c")):
        class_ids = np.ones((120, 160), np.uint8)
        class_ids[70:] = 2
        class_ids[55:95, 20 + 25 * index : 80 + 25 * index] = 3
        save_image(f"{name}.png", Image.fromarray(colors[class_ids]))
        if name.startswith("rooms"):
            save_image(f"room-masks/{name[-1]}.png", Image.fromarray(class_ids))
