import itertools
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from coseg.core.constants import UNLABELED
from coseg.core.segmentation import Segmentation
from coseg.io.masks import read_id_map

_COLOR_TOLERANCE = 60


def pytest_addoption(parser):
    parser.addoption(
        "--effort", type=int, default=1, help="Run N times as many property, fuzz and crash recovery cases."
    )


def pytest_configure(config):
    settings.register_profile(
        "seeded",
        max_examples=60 * config.getoption("effort"),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def case_multiplier(request):
    return request.config.getoption("effort")


@pytest.fixture(scope="session")
def data_directory():
    """The benchmark data, which is not part of the repository."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the benchmark data in ../shared/data")
    return directory


class ColorMethod:
    """A fast discovery method for tests: pure red, green and blue are classes if they recur.

    Attributes:
        channels: The RGB channels that it detects, in the order of their class ids.
        described_sizes: The size of each image that it has described.
        segmented_sizes: The size of each image that its models have segmented.
        sample: The sample of the last fit.
    """

    cache_key = "squares"  # The saved models in fixtures/project-1-groups.zip have this key.

    def __init__(self, sample_size=100, channels=(0, 1, 2)):
        self.sample_size, self.channels = sample_size, channels
        self.described_sizes, self.segmented_sizes, self.sample = [], [], []

    def describe(self, photo):
        self.described_sizes.append(photo.size)
        differences = np.abs(photo.pixels()[None] - 255 * np.eye(3)[:, None, None])
        return {"masks": (differences < _COLOR_TOLERANCE).all(axis=-1)}

    def learn(self, sample):
        return self.learn_from(sample, [], others_from=1)

    def learn_from(self, sample, examples, others_from=None):
        """Give each color the most frequent label of its pixels in `examples`."""
        self.sample = sample
        class_ids, discovered_ids = np.zeros(3, int), itertools.count(others_from or 0)
        for channel in self.channels:
            labels = [label for example in examples for label in self._select_labels(example, channel)]
            image_count = sum(description["masks"][channel].any() for description in sample)
            if labels:
                class_ids[channel] = np.bincount(labels).argmax()
            elif others_from and image_count >= min(2, len(sample)):
                class_ids[channel] = next(discovered_ids)
        return ColorModel(class_ids, self.segmented_sizes)

    def save(self, learned):
        return {"ids": learned.class_ids}

    def restore(self, saved):
        return ColorModel(saved["ids"], self.segmented_sizes)

    @staticmethod
    def _select_labels(example, channel):
        mask = example.description["masks"][channel]
        labels = cv2.resize(example.labels, mask.shape[::-1], interpolation=cv2.INTER_NEAREST)[mask]
        return labels[labels != UNLABELED]


class ColorModel:
    """The fitted model of `ColorMethod`: a class id for each channel, or 0."""

    feature_weights = MappingProxyType({"colour": 1.0})

    def __init__(self, class_ids, segmented_sizes):
        self.class_ids, self.class_count = class_ids, int(class_ids.max())
        self._segmented_sizes = segmented_sizes

    def segment(self, photo, description):
        self._segmented_sizes.append(photo.size)
        regions, class_ids = np.zeros(photo.size[::-1], np.int32), []
        for channel in np.flatnonzero(self.class_ids):
            label_count, components = cv2.connectedComponents(description["masks"][channel].astype(np.uint8))
            regions[components > 0] = components[components > 0] + len(class_ids)
            class_ids += [self.class_ids[channel]] * (label_count - 1)
        return Segmentation.from_regions(regions, class_ids, [0.9] * len(class_ids), 1 / (1 + len(class_ids)))


@pytest.fixture(scope="session")
def create_method():
    return ColorMethod


@pytest.fixture
def mock_method(monkeypatch):
    """A `ColorMethod` that replaces every registered method."""
    method = ColorMethod()
    monkeypatch.setattr("coseg.discovery.registry.create_method", lambda *_: method)
    return method


@pytest.fixture
def unsupervised_mock_method(mock_method, monkeypatch):
    """Like `mock_method`, but not `Teachable`: it accepts no examples and cannot save its models."""
    names = ("cache_key", "sample_size", "describe", "learn")
    method = SimpleNamespace(**{name: getattr(mock_method, name) for name in names})
    monkeypatch.setattr("coseg.discovery.registry.create_method", lambda *_: method)


def write_square_image(path, colors, background):
    """Write a row of squares, one per character of `colors`: `r`, `g`, `b`, or a space for none."""
    pixels = np.full((40, 20 * max(4, len(colors)), 3), background, np.uint8)
    for index, color in enumerate(colors):
        if color != " ":
            pixels[10:30, 20 * index + 2 : 20 * index + 18] = 255 * np.eye(3)["rgb".index(color)]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture
def write_squares(tmp_path):
    """`write_squares("a/b.png", "rrg")` writes two red squares and a green one on a unique background."""
    backgrounds = itertools.product(range(70, 190), repeat=3)
    return lambda name, colors: write_square_image(tmp_path / "photos" / name, colors, next(backgrounds))


@pytest.fixture
def image_directory(tmp_path, write_squares):
    """Four images. Red and green recur, and stray.png has neither."""
    for name, colors in {"a.png": "rr", "b.png": "rg", "sub/c é.png": "g r", "stray.png": "b"}.items():
        write_squares(name, colors)
    return tmp_path / "photos"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def read_files():
    """A function that returns the bytes of every file below a directory, by relative path."""

    def read_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file())
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}

    return read_files


@pytest.fixture
def read_square_ids():
    """A function that returns a mask's class id at the center of each of the first four squares."""
    return lambda output_directory, name: read_id_map(output_directory / "masks" / name)[
        20, 10:80:20
    ].tolist()
