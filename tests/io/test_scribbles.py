import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from skimage.data import astronaut

from coseg import InputError
from coseg.io.images import Photo
from coseg.io.scribbles import read_scribbles, read_trimap

RGB = astronaut()[::2, ::2][:200]
IMAGE = Photo(RGB)
RED, GREEN, BLUE = (255, 0, 0), (0, 200, 0), (0, 0, 255)
LINES = [((20, 30), (200, 60)), ((30, 100), (220, 110)), ((40, 180), (200, 150))]


def draw_coverage(line, width=7, blur=0.0, line_type=cv2.LINE_8):
    coverage = cv2.line(np.zeros(RGB.shape[:2], np.uint8), *line, 255, width, line_type) / 255
    return cv2.GaussianBlur(coverage, (0, 0), blur) if blur else coverage


def paint_strokes(background, coverages, colors=(RED, GREEN, BLUE), opacity=1.0):
    """Draw the strokes on `background`, or on a transparent layer if it is None."""
    image = (
        Image.new("RGBA", IMAGE.size) if background is None else Image.fromarray(background).convert("RGBA")
    )
    for coverage, color in zip(coverages, colors, strict=False):
        layer = Image.new("RGB", IMAGE.size, color)
        layer.putalpha(Image.fromarray(np.rint(coverage * opacity * 255).astype(np.uint8)))
        image.alpha_composite(layer)
    return image if background is None else image.convert("RGB")


def assert_strokes_match(labels, coverages, ids=(1, 2, 3)):
    assert set(np.unique(labels)) == {*ids, 255}
    for label, coverage in zip(ids, coverages, strict=True):
        is_exclusive = sum(stroke for stroke in coverages if stroke is not coverage) < 0.01
        assert (labels[is_exclusive & (coverage > 0.7 * coverage.max())] == label).mean() > 0.9
        assert (coverage[labels == label] > 0.2 * coverage.max()).all()


BACKGROUNDS = {"layer": None, "image": RGB, "white": np.full_like(RGB, 255), "black": np.zeros_like(RGB)}
BRUSHES = {
    "hard": {},
    "hairline": {"width": 1},
    "antialiased": {"width": 2, "line_type": cv2.LINE_AA},
    "antialiased hairline": {"width": 1, "line_type": cv2.LINE_AA},
    "soft": {"width": 9, "blur": 2},
    "airbrush": {"width": 7, "blur": 3},
}


@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("brush", BRUSHES)
@pytest.mark.parametrize("crossing", [False, True])
def test_colored_strokes_are_labeled_by_hue(background, brush, crossing):
    lines = [*LINES[:2], ((60, 190), (120, 10))] if crossing else LINES
    coverages = [draw_coverage(line, **BRUSHES[brush]) for line in lines]
    labels, colors = read_scribbles(paint_strokes(BACKGROUNDS[background], coverages), IMAGE)
    assert_strokes_match(labels, coverages)
    tolerance = 60 if brush in ("airbrush", "antialiased hairline") else 3
    assert np.abs(np.subtract([colors[1], colors[2], colors[3]], [RED, GREEN, BLUE])).max() <= tolerance


@pytest.mark.parametrize("background", ["layer", "image"])
def test_translucent_strokes_are_detected(background):
    coverages = [draw_coverage(line) for line in LINES]
    assert_strokes_match(
        read_scribbles(paint_strokes(BACKGROUNDS[background], coverages, opacity=0.5), IMAGE).labels,
        coverages,
    )


@pytest.mark.parametrize("background", ["layer", "image", "gray image"])
def test_white_and_black_strokes_are_detected(background):
    coverages = [draw_coverage(line) for line in (((10, 10), (20, 90)), ((70, 130), (90, 190)))]
    original = Photo(RGB[..., 0] // 2 + 60) if background == "gray image" else Photo(RGB // 2 + 60)
    image = paint_strokes(None if background == "layer" else original.pixels(), coverages, ("white", "black"))
    assert_strokes_match(
        read_scribbles(image.convert("L") if background == "gray image" else image, original).labels,
        coverages,
        (1, 2),
    )


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_two_shades_and_single_pixel_get_separate_labels(background):
    coverages = [
        draw_coverage(LINES[0]),
        draw_coverage(LINES[1]),
        draw_coverage(((9, 190), (9, 190)), width=1),
    ]
    image = paint_strokes(BACKGROUNDS[background], coverages, (RED, (128, 0, 0), BLUE))
    assert_strokes_match(read_scribbles(image, IMAGE).labels, coverages)


def test_noisy_copy_and_quantized_layer_are_read():
    coverages = [draw_coverage(line, 9, 2) for line in LINES]
    noisy = (RGB + np.random.default_rng(0).integers(-3, 4, RGB.shape)).clip(0, 255).astype(np.uint8)
    assert_strokes_match(read_scribbles(paint_strokes(noisy, coverages), IMAGE).labels, coverages)
    assert_strokes_match(read_scribbles(paint_strokes(None, coverages).quantize(), IMAGE).labels, coverages)


@pytest.mark.parametrize("encoding", ["L", "P", "RGB", "RGBA", "LA", "I;16", "array", "rotated"])
def test_label_image_keeps_ids(tmp_path, encoding):
    ids = sum(label * draw_coverage(line) for label, line in zip((3, 7, 8), LINES, strict=True)).astype(
        np.uint8
    )
    image, path, exif = Image.fromarray(ids), tmp_path / "strokes.png", Image.Exif()
    if encoding == "P":
        image.putpalette([0, 0, 0] * 3 + [9, 200, 30] + [200, 9, 30] * 5)
    elif encoding == "rotated":
        image, exif[ExifTags.Base.Orientation] = image.rotate(90, expand=True), 6
    elif encoding in ("RGBA", "LA"):
        image = image.convert(encoding)
        image.putalpha(Image.fromarray(ids > 0).convert("L"))
    elif encoding != "array":
        image = image.convert(encoding)
    image.save(path, exif=exif)
    labels, colors = read_scribbles(ids.astype(np.int64) if encoding == "array" else path, IMAGE)
    assert np.array_equal(labels, np.where(ids, ids, 255))
    assert colors.get(3) == ((9, 200, 30) if encoding == "P" else None)


@pytest.mark.parametrize(
    ("background", "levels", "expected"),
    [(0, (1, 255), (1, 255)), (0, (128, 255), (128, 1)), (0, (255, 255), (1, 1)), (255, (0, 1), (0, 1))],
)
def test_label_of_white_depends_on_other_levels(background, levels, expected):
    gray = np.full(RGB.shape[:2], background, np.uint8)
    gray[0, :2] = levels
    assert read_scribbles(gray, IMAGE).labels[0, :3].tolist() == [*expected, 255]


@pytest.mark.parametrize(
    ("image", "name", "message"),
    [
        (Image.new("L", IMAGE.size), "a.png", "no strokes in .*a.png"),
        (Image.new("RGBA", IMAGE.size), "a.png", "no strokes"),
        (Image.new("RGB", IMAGE.size, "white"), "a.png", "no strokes"),
        (Image.fromarray(RGB), "a.png", "no strokes"),
        (Image.fromarray(RGB[::-1]), "a.png", "cannot be separated from the background"),
        (Image.new("L", (9, 9), 1), "a.png", "9 x 9 pixels in .*a.png, but the image is 256 x 200"),
        (Image.new("I;16", IMAGE.size, 300), "a.png", "from 0 to 255"),
        (paint_strokes(RGB, [draw_coverage(LINES[0])]), "a.jpg", "save the strokes as a PNG"),
    ],
)
def test_file_without_usable_strokes_is_rejected(tmp_path, image, name, message):
    image.save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_scribbles(tmp_path / name, IMAGE)


@pytest.mark.parametrize("levels", [np.uint8([0, 128, 255]), np.uint8([64, 128, 255]), np.array([0, 0.5, 1])])
def test_trimap_levels_map_to_labels(levels):
    assert read_trimap(levels[None], Photo(np.zeros((1, 3)))).tolist() == [[0, 255, 1]]
