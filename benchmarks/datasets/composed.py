"""Synthetic groups with known masks, composited, cropped or sampled from the public datasets."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.datasets.layout import ImageWithMask, get_mask_path, list_paths, read_ground_truth
from coseg.core.constants import UNLABELED

_PERSON_GROUPS = (
    *("gymnastics", "kendo", "liverpool", "monks", "red-sox"),
    *("skating", "speed-skating", "women-skating", "women-soccer"),
)
_CATEGORIES = dict.fromkeys(_PERSON_GROUPS, "person") | {
    "airshows": "plane",
    "aero": "plane",
    "christ": "statue",
    "stonehenge2": "stonehenge",
    "ferrari": "car",
}
"""The category of each group that shares one with another group."""
_EDGE_BLUR = ImageFilter.GaussianBlur(0.6)
_MAX_CROP_FRACTION = 0.12


def extract_cutouts(group: Path, count: int) -> list[Image.Image]:
    """Return, as RGBA, the first `count` objects of `group` that do not touch the image border."""
    cutouts: list[Image.Image] = []
    for path in list_paths(group):
        mask = read_ground_truth(path) == 1
        if len(cutouts) < count and not mask[[0, -1]].any() and not mask[:, [0, -1]].any():
            image = Image.open(path).convert("RGBA")
            image.putalpha(Image.fromarray(mask).convert("L"))
            cutouts.append(image.crop(image.getbbox()))
    return cutouts


def extract_backgrounds(groups: Sequence[Path]) -> Iterator[Image.Image]:
    """Yield each group's largest 4:3 crop beside the objects of its first 6 images."""
    for group in groups:
        candidates = []
        for path in list_paths(group)[:6]:
            mask = Image.open(get_mask_path(path)).point(lambda label: 255 * (label > 0))
            left, top, right, bottom = mask.getbbox() or (0, 0, 0, 0)
            width, height = mask.size
            margins = (
                (0, 0, left, height),
                (right, 0, width, height),
                (0, 0, width, top),
                (0, bottom, width, height),
            )
            candidates += [(min((x1 - x0) / 4, (y1 - y0) / 3), path, x0, y0) for x0, y0, x1, y1 in margins]
        scale, path, left, top = max(candidates)
        yield Image.open(path).crop((left, top, left + int(4 * scale), top + int(3 * scale)))


def compose_fixed_camera(
    cutouts: Sequence[Image.Image], background_path: Path, has_turntable: bool
) -> Iterator[ImageWithMask]:
    """Use one background, with noise and varying exposure. The object moves, or stands on a turntable."""
    rng = np.random.default_rng(0)
    background = Image.open(background_path).convert("RGB").resize((800, 600), Image.Resampling.BICUBIC)
    for index, cutout in enumerate(cutouts):
        image = background.copy()
        anchor = (400, 470) if has_turntable else (int(rng.integers(170, 630)), int(rng.integers(380, 580)))
        if has_turntable:
            _draw_turntable(image, 2 * np.pi * index / len(cutouts))
        mask = _paste_cutout(image, cutout, 330 if has_turntable else int(rng.integers(200, 320)), anchor)
        exposed = np.asarray(image) * rng.uniform(0.95, 1.05) + rng.normal(0, 2, (600, 800, 3))
        yield Image.fromarray(exposed.clip(0, 255).astype(np.uint8)), mask


def compose_small_objects(
    cutouts: Sequence[Image.Image], backgrounds: Sequence[Image.Image], width_fraction: float
) -> Iterator[ImageWithMask]:
    """Yield 12 megapixel images with an object whose longer side is `width_fraction` of their width."""
    rng = np.random.default_rng(0)
    for cutout, background in zip(cutouts, backgrounds, strict=False):
        image = background.convert("RGB").resize((4000, 3000), Image.Resampling.BILINEAR)
        anchor = int(rng.integers(400, 3600)), int(rng.integers(700, 2800))
        yield image, _paste_cutout(image, cutout, round(width_fraction * 4000), anchor)


def compose_dense_scenes(
    cutouts: Sequence[Image.Image], backgrounds: Iterable[Image.Image], grid_side: int
) -> Iterator[ImageWithMask]:
    """Paste `grid_side` by `grid_side` disjoint objects on each background. The mask has instance ids."""
    rng, cell_size = np.random.default_rng(0), np.array([200, 150])
    for background in backgrounds:
        image = background.convert("RGB").resize((cell_size * grid_side).tolist(), Image.Resampling.BICUBIC)
        mask = Image.new("L", image.size)
        for instance_id, cell in enumerate(np.ndindex(grid_side, grid_side), 1):
            cutout = cutouts[int(rng.integers(len(cutouts)))].copy()
            cutout.thumbnail((cell_size * rng.uniform(0.65, 0.9)).tolist())
            corner = (cell_size * cell + rng.integers(2, cell_size - cutout.size - 1)).tolist()
            image.paste(cutout, corner, cutout.getchannel("A").filter(_EDGE_BLUR))
            mask.paste(instance_id, corner, cutout.getchannel("A").point(lambda alpha: 255 * (alpha > 127)))
        yield image, mask


def sample_mixed_group(groups: Sequence[Path], seed: int) -> Iterator[ImageWithMask]:
    """Sample 1 to 5 classes of 3 to 45 images each, and up to 6 negative images of further categories."""
    rng = np.random.default_rng(seed)
    shuffled_groups = [groups[index] for index in rng.permutation(len(groups))]
    categories = {_CATEGORIES.get(group.name, group.name): group for group in shuffled_groups}
    class_count = rng.choice([1, 2, 2, 3, 3, 4, 5])
    image_counts = [
        *rng.choice([8, 12, 15, 24, 45], 1),
        *rng.choice([3, 5, 8, 10, 15, 20, 30, 45], class_count - 1),
    ]
    image_counts += [1] * rng.choice([0, 0, 2, 4, 6])
    for class_id, (group, count) in enumerate(zip(categories.values(), image_counts, strict=False), 1):
        for path in rng.permutation(np.array(list_paths(group)))[:count]:
            mask = read_ground_truth(path)
            labels = np.where(mask == UNLABELED, UNLABELED, (mask > 0) * class_id) * (class_id <= class_count)
            yield Image.open(path).convert("RGB"), Image.fromarray(labels.astype(np.uint8))


def crop_randomly(pair: ImageWithMask, max_side: int, rng: np.random.Generator) -> ImageWithMask:
    """Remove a random margin from each side, and downscale to `max_side`."""
    width, height = pair[0].size
    left, top, right, bottom = rng.uniform(0, _MAX_CROP_FRACTION, 4) * (width, height, width, height)
    image, mask = (source.crop((left, top, width - right, height - bottom)) for source in pair)
    image.thumbnail((max_side, max_side))
    return image, mask.resize(image.size, Image.Resampling.NEAREST)


def generate_thumbnails(
    sources: Sequence[ImageWithMask], count: int, max_side: int
) -> Iterator[ImageWithMask]:
    rng = np.random.default_rng(0)
    return (crop_randomly(pair, max_side, rng) for pair in itertools.islice(itertools.cycle(sources), count))


def _draw_turntable(image: Image.Image, rotation: float) -> None:
    draw = ImageDraw.Draw(image)
    draw.ellipse((130, 390, 670, 570), "#555")
    draw.ellipse((130, 375, 670, 550), "#ddd")
    for angle in rotation + np.arange(8) * np.pi / 4:
        x, y = 400 + 225 * np.cos(angle), 462 + 68 * np.sin(angle)
        draw.rectangle((x - 16, y - 8, x + 16, y + 8), "black")
        draw.rectangle((x - 8, y - 4, x + 3, y + 2), "white")


def _paste_cutout(
    image: Image.Image, cutout: Image.Image, max_side: int, anchor: tuple[int, int]
) -> Image.Image:
    """Paste `cutout` into `image` with its bottom center at `anchor`, and return its mask."""
    size = [max(1, round(side * max_side / max(cutout.size))) for side in cutout.size]
    scaled = cutout.resize(size, Image.Resampling.LANCZOS)
    corner = (anchor[0] - scaled.width // 2, anchor[1] - scaled.height)
    image.paste(scaled, corner, scaled.getchannel("A").filter(_EDGE_BLUR))
    mask = Image.new("L", image.size)
    mask.paste(scaled.getchannel("A").point(lambda alpha: alpha > 127), corner)
    return mask
