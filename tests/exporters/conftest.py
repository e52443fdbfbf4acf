from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

import coseg

pillow_heif.register_heif_opener()

SIZE = 160, 120
CLASS_NAMES = {1: "vache à lait 牛", 2: "no"}
ORIENTATIONS = {f"rotated/{orientation}.jpg": orientation for orientation in range(2, 9)} | {
    "rotated/tiff.tif": 6
}
UNROTATED_IMAGES = ["1.jpg", "1.png", "a/1.jpg", "a/images/é 猫.jpg", "b.v2.bmp", "empty.jpg"]
MIXED_ORIENTATIONS = {
    **{"a.heic": 6, "a.heic.jpg": 8, "b.webp": 6, "c.avif": 8, "d.gif": 1},
    **{"images/e.png": 6, "f.tif": 6, "g.bmp": 1, "h.ppm": 1},
}
# The inverse of each EXIF orientation, which maps an oriented image to its stored pixels.
INVERSE_ORIENTATIONS = {
    1: lambda oriented: oriented,
    2: np.fliplr,
    3: lambda oriented: np.rot90(oriented, 2),
    4: np.flipud,
    5: lambda oriented: oriented.swapaxes(0, 1),
    6: np.rot90,
    7: lambda oriented: np.rot90(oriented, 2).swapaxes(0, 1),
    8: lambda oriented: np.rot90(oriented, -1),
}


@dataclass
class GroundTruth:
    rgb: np.ndarray
    ids: np.ndarray
    classes: dict
    orientation: int

    @property
    def instances(self):
        return [
            (CLASS_NAMES[class_id], self.ids == instance_id) for instance_id, class_id in self.classes.items()
        ]

    def get_class_mask(self, class_id):
        return np.isin(self.ids, [key for key, value in self.classes.items() if value == class_id])

    def undo_orientation(self, oriented):
        return np.ascontiguousarray(INVERSE_ORIENTATIONS[self.orientation](oriented))


@dataclass
class SyntheticProject:
    image_directory: Path
    output_directory: Path
    ground_truths: dict


def create_instance_map(shift):
    """Instances with two holes and an island, with two components, in the corner, and of a single pixel."""
    ids = np.zeros(SIZE[::-1], np.uint8)
    cv2.circle(ids, (45 + shift, 45), 38, 1, -1)
    cv2.circle(ids, (38 + shift, 42), 15, 0, -1)
    cv2.circle(ids, (38 + shift, 42), 6, 1, -1)
    ids[50:56, 62 + shift : 70 + shift] = 0
    ids[5:40, 105:130] = ids[20:60, 136:155] = 2
    ids[85:, 120:] = 5
    ids[100, 10 + shift] = 6
    return ids, {1: 1, 2: 1, 5: 2, 6: 2}


@pytest.fixture(scope="session")
def synthetic_project(tmp_path_factory, create_method):
    """A project with unusual file names and orientations, whose masks and class names are all edits."""
    return create_edited_project(
        tmp_path_factory.mktemp("synthetic"), dict.fromkeys(UNROTATED_IMAGES, 1) | ORIENTATIONS, create_method
    )


@pytest.fixture(scope="session")
def mixed_project(tmp_path_factory, create_method):
    """The same, with images that COLMAP cannot read among those that it can."""
    return create_edited_project(tmp_path_factory.mktemp("mixed"), MIXED_ORIENTATIONS, create_method)


def create_edited_project(root, orientations, create_method):
    ground_truths = {}
    for index, (name, orientation) in enumerate(orientations.items()):
        gray = np.random.default_rng(index).integers(70, 190, (20, 27), np.uint8)
        rgb = np.dstack([cv2.resize(gray, SIZE, interpolation=cv2.INTER_CUBIC)] * 3)
        ids, classes = create_instance_map(index)
        if name == "empty.jpg":
            ids, classes = np.zeros_like(ids), {}
        ground_truths[name] = ground_truth = GroundTruth(rgb, ids, classes, orientation)
        path, exif = root / "photos" / name, Image.Exif()
        path.parent.mkdir(parents=True, exist_ok=True)
        exif[ExifTags.Base.Orientation] = ground_truth.orientation
        options = {} if path.suffix == ".tif" else {"quality": 95}
        Image.fromarray(ground_truth.undo_orientation(rgb)).save(path, exif=exif.tobytes(), **options)
    coseg.run(root / "photos", root / "out", method=create_method())
    project = coseg.Project(root / "out")
    assert {entry.id: entry.name for entry in map(project.add_class, CLASS_NAMES.values())} == CLASS_NAMES
    for image in project.photos():
        project.save(
            image.id, ground_truths[image.name].ids, ground_truths[image.name].classes, image.revision
        )
    return SyntheticProject(root / "photos", root / "out", ground_truths)


@pytest.fixture
def create_project(tmp_path, write_squares, create_method):
    """`create_project({"a.png": "rg"}, names="cow")` runs on such images and returns the output directory."""

    def create_project(images, **options):
        for name, colors in images.items():
            write_squares(name, colors)
        coseg.run(tmp_path / "photos", tmp_path / "out", method=create_method(), **options)
        return tmp_path / "out"

    return create_project
