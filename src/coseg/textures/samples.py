"""The training data of a texture method: crops of one class each, or partly labeled tiles of an image."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable
from coseg.core.types import Array, LabelMap, Mask, RgbArray
from coseg.textures.tiles import list_tiles

MAX_TEXTURE_CLASSES = 32
MIN_SAMPLE_SIDE = 32
_MAX_CROP_SIDE = 272
_MAX_PIXELS_PER_CLASS = 1 << 20
_MAX_TILES_PER_CLASS = 4
_MAX_GRAY_CHANNEL_RANGE = 3
_COLOR_TEST_SIDE = 256


class SampleImage(NamedTuple):
    rgb: RgbArray
    labels: LabelMap
    """Class indices from 0, or `UNLABELED`."""
    folds: Mask
    """Splits the pixels of each class into two spatial halves, for two-fold cross-validation."""

    @classmethod
    def from_labels(cls, rgb: RgbArray, labels: LabelMap) -> SampleImage:
        folds = np.zeros(labels.shape, bool)
        for label in set(np.unique(labels).tolist()) - {UNLABELED}:
            indices = np.nonzero(labels == label)
            longest_axis = max(indices, key=np.ptp)
            folds[indices] = longest_axis > np.median(longest_axis)
        return cls(rgb, labels, folds)

    @classmethod
    def from_class_crop(cls, rgb: RgbArray, label: int) -> SampleImage:
        return cls.from_labels(rgb, np.full(rgb.shape[:2], label, np.uint8))


@dataclass(frozen=True, eq=False)
class TextureSamples:
    names: Mapping[int, str]
    """Maps class ids to names, in the order of the class indices."""
    class_crops: Sequence[SampleImage] = ()
    labeled_tiles: Sequence[SampleImage] = ()

    @property
    def has_color(self) -> bool:
        return any(has_color(image.rgb) for image in (*self.class_crops, *self.labeled_tiles))

    def to_gray(self) -> TextureSamples:
        class_crops, labeled_tiles = (
            [image._replace(rgb=convert_to_gray(image.rgb)) for image in images]
            for images in (self.class_crops, self.labeled_tiles)
        )
        return replace(self, class_crops=class_crops, labeled_tiles=labeled_tiles)

    def compute_digest(self) -> str:
        digest = hashlib.sha256(ascii((dict(self.names), len(self.class_crops))).encode())
        for image in (*self.class_crops, *self.labeled_tiles):
            digest.update(repr(image.labels.shape).encode() + image.rgb.tobytes() + image.labels.tobytes())
        return digest.hexdigest()


def validate_class_count(names: Collection[str]) -> None:
    if len(names) < 2:
        cause = f"only {escape_unprintable(*names)} has a sample" if names else "there is no sample"
        raise InputError(f"Texture segmentation needs at least 2 classes, but {cause}. Add another.")
    if len(names) > MAX_TEXTURE_CLASSES:
        raise InputError(f"There are samples of {len(names)} classes; the maximum is {MAX_TEXTURE_CLASSES}.")


def validate_sample_size(name: str, size: tuple[int, int]) -> None:
    if min(size) < MIN_SAMPLE_SIDE:
        raise InputError(
            f"The sample {escape_unprintable(name)} is {size[0]} x {size[1]} pixels. "
            f"It must be at least {MIN_SAMPLE_SIDE} x {MIN_SAMPLE_SIDE}."
        )


def sample_crops(image: Array, sample_count: int) -> Iterator[Array]:
    """Yield random disjoint crops of one of a class's `sample_count` samples, within its pixel budget."""
    pixel_budget = _MAX_PIXELS_PER_CLASS // sample_count
    side = int(np.clip(pixel_budget**0.5, MIN_SAMPLE_SIDE, _MAX_CROP_SIDE))
    rows, columns = (
        np.linspace(0, length, math.ceil(length / side) + 1).astype(int) for length in image.shape[:2]
    )
    positions = list(product(range(len(rows) - 1), range(len(columns) - 1)))
    for index in np.random.default_rng(0).permutation(len(positions))[: max(1, pixel_budget // side**2)]:
        row, column = positions[index]
        yield image[rows[row] : rows[row + 1], columns[column] : columns[column + 1]].copy()


def select_labeled_tiles(rgb: RgbArray, labels: LabelMap) -> list[SampleImage]:
    """Return, for each class, the tiles that contain most of its labeled pixels."""
    tiles = [tile.slices for tile in list_tiles(rgb.shape)]
    counts = np.array([np.bincount(labels[tile].ravel(), minlength=UNLABELED)[:UNLABELED] for tile in tiles])
    ranking = np.argsort(-counts, axis=0, kind="stable")[:_MAX_TILES_PER_CLASS]
    selected = [tiles[index] for index in np.unique(ranking[np.take_along_axis(counts, ranking, axis=0) > 0])]
    return [SampleImage.from_labels(rgb[tile].copy(), labels[tile].copy()) for tile in selected]


def has_color(rgb: RgbArray) -> bool:
    step = max(1, min(rgb.shape[:2]) // _COLOR_TEST_SIDE)
    return bool(np.ptp(rgb[::step, ::step], axis=2).max() > _MAX_GRAY_CHANNEL_RANGE)


def convert_to_gray(rgb: RgbArray) -> RgbArray:
    gray: Array = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return gray
