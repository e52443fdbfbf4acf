"""Rendered rooms and still lifes, with exact labels and depths. The tests use them too."""

from typing import NamedTuple

import numpy as np

ROOM_CLASSES = (
    "wall",
    "floor",
    "ceiling",
    "door",
    "window",
    "carpet",
    "table top",
    "table legs",
    "chair top",
    "chair legs",
)
STILL_LIFE_CLASSES = ("background", "table", "apple", "shaded area", "stem", "highlight", "cast shadow")
_ROOM_COLORS = (
    (215, 205, 180), (140, 110, 80), (240, 240, 245), (70, 110, 70), (140, 195, 245),
    (160, 50, 60), (225, 150, 50), (60, 45, 35), (60, 80, 180), (130, 135, 145),
)  # fmt: skip
_CAMERA_HEIGHT = 1.4


class RenderedScene(NamedTuple):
    rgb: np.ndarray
    mask: np.ndarray
    depth: np.ndarray | None = None


def render_room(seed: int, width: int = 240) -> RenderedScene:
    """Ray-cast a room of axis-aligned boxes: a table, and a more distant chair on the opposite side."""
    rng, height = np.random.default_rng(seed), width * 3 // 4
    back_z, side = rng.uniform(5.5, 6.5), rng.choice([-1, 1])
    boxes = [
        ("wall", (-9, 0, back_z), (9, 3, back_z + 1)),
        ("wall", (-4, 0, 0), (-3, 3, 9)),
        ("wall", (3, 0, 0), (4, 3, 9)),
        ("floor", (-9, -1, 0), (9, 0, 9)),
        ("ceiling", (-9, 2.6, 0), (9, 3, 9)),
        ("door", (side * 1.8 - 0.45, 0, back_z - 0.02), (side * 1.8 + 0.45, 2, back_z)),
        ("window", (-side * 0.6 - 0.7, 1.2, back_z - 0.02), (-side * 0.6 + 0.7, 2.1, back_z)),
        ("carpet", (-side * 0.7 - 0.5, 0, 2.3), (-side * 0.7 + 0.5, 0.01, 3.0)),
        *_build_furniture("table", side * rng.uniform(0.5, 0.8), rng.uniform(2.5, 2.8), 1.1, 0.75),
        *_build_furniture("chair", -side * rng.uniform(0.9, 1.4), rng.uniform(3.8, 4.1), 0.7, 0.5),
    ]
    rows, columns = np.mgrid[:height, :width] + 0.51
    rays = np.stack([columns - width / 2, 0.35 * height - rows, np.full(rows.shape, 0.82 * width)]) / (
        0.82 * width
    )
    depth, mask, shading = np.full(rows.shape, np.inf), np.zeros(rows.shape, np.uint8), np.ones(rows.shape)
    for name, *corners in boxes:
        crossings = (np.array(corners) - (0, _CAMERA_HEIGHT, 0))[..., None, None] / rays
        entries = crossings.min(axis=0)
        entry = entries.max(axis=0)
        hit = (entry > 0) & (entry < crossings.max(axis=0).min(axis=0)) & (entry < depth)
        depth[hit], mask[hit] = entry[hit], ROOM_CLASSES.index(name) + 1
        shading[hit] = np.array([0.85, 1, 0.93])[entries.argmax(axis=0)[hit]]
    colors = np.array(_ROOM_COLORS) + rng.normal(0, 3, (len(ROOM_CLASSES), 3))
    return RenderedScene(_add_noise(colors[mask - 1] * shading[..., None], rng), mask, depth)


def _build_furniture(name: str, x: float, z: float, width: float, height: float) -> list[tuple]:
    left, right, far_z, leg_width = x - width / 2, x + width / 2, z + 0.7, 0.12
    leg_corners = [(leg_x, leg_z) for leg_x in (left, right - leg_width) for leg_z in (z, far_z - leg_width)]
    legs = [
        (f"{name} legs", (leg_x, 0, leg_z), (leg_x + leg_width, height - 0.08, leg_z + leg_width))
        for leg_x, leg_z in leg_corners
    ]
    return [(f"{name} top", (left, height - 0.08, z), (right, height, far_z)), *legs]


def render_still_life(seed: int, width: int = 240) -> RenderedScene:
    """Render an illuminated apple on a table, with the seven classes of the scene parsing paper."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[: width * 3 // 4, :width] / width
    radius = rng.uniform(0.17, 0.21)
    x, y = (columns - rng.uniform(0.4, 0.5)) / radius, (rows - rng.uniform(0.38, 0.42)) / radius
    apple = x**2 + y**2 < 1
    lambertian = -0.55 * x - 0.5 * y + 0.67 * np.sqrt(np.maximum(1 - x**2 - y**2, 0))
    shadow = ((x - 0.8) / 1.2) ** 2 + ((y - 0.85) / 0.35) ** 2
    stem = (np.abs(x + 0.25 * (y + 1)) < 0.08) & (y > -1.4) & (y < -0.85)
    mask = np.select(
        [stem, apple & (lambertian > 0.97), apple & (lambertian < 0.25), apple, shadow < 1, rows > 0.45],
        [5, 6, 4, 3, 7, 2],
        1,
    ).astype(np.uint8)
    wall_rgb = (0.65 + 0.45 * columns)[..., None] * (190, 195, 200)
    table_rgb = (0.9 + 0.08 * np.sin(90 * rows + 8 * columns) - 0.2 * columns)[..., None] * (200, 150, 95)
    table_rgb *= 0.45 + 0.55 * np.clip(2.5 * shadow - 2, 0, 1)[..., None]
    diffuse = lambertian.clip(0)[..., None]
    apple_rgb = (0.3 + 0.7 * diffuse) * (205, 45, 40) + 200 * diffuse**25
    rgb = np.where(apple[..., None], apple_rgb, np.where(rows[..., None] > 0.45, table_rgb, wall_rgb))
    rgb[stem] = 85, 70, 30
    return RenderedScene(_add_noise(rgb * rng.uniform(0.95, 1.05), rng), mask)


def _add_noise(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rgb + rng.normal(0, 5, rgb.shape)).clip(0, 255).astype(np.uint8)
