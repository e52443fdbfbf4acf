import csv
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from coseg.core.errors import InputError, UnreadableError
from coseg.io.images import Photo, fit_size


def create_gradient(width=96, height=64):
    """Return a smooth image that differs from all its rotations and reflections."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 255 / width, y * 255 / height, 127 + 127 * np.sin(9 * x / width)]).astype(np.uint8)


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


def create_exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def encode_png_chunk(chunk_type, body):
    return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "gif", "ppm", "avif"])
def test_format_is_detected_from_content(tmp_path, suffix):
    Image.fromarray(create_gradient()).save(tmp_path / f"a.{suffix}")
    path = (tmp_path / f"a.{suffix}").rename(tmp_path / "misnamed é.JPG")
    assert compute_mean_error(Photo(path).pixels(), create_gradient()) < 8


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(tmp_path, suffix, orientation):
    stored = Image.fromarray(create_gradient())
    path = tmp_path / f"a.{suffix}"
    stored.save(path, exif=create_exif(orientation))
    stored.info["exif"] = create_exif(orientation).tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored))
    with Image.open(path) as opened:
        for image in (Photo(path), Photo(opened)):
            assert image.size == expected.shape[1::-1]
            crop = image.pixels(box=(5, 11, 30, 17))
            assert np.array_equal(crop, image.pixels()[11:28, 5:35])
            assert np.array_equal(crop, image.pixels(box=(5, 11, 30, 17)))
            assert compute_mean_error(image.pixels(), expected) < 4


def test_png_exif_after_pixel_data_is_applied(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(create_gradient()).save(path)
    png = path.read_bytes()
    path.write_bytes(png[:-12] + encode_png_chunk(b"eXIf", create_exif(6).tobytes()[6:]) + png[-12:])
    assert np.array_equal(Photo(path).pixels(), np.rot90(create_gradient(), -1))


def test_corrupt_exif_is_ignored(tmp_path):
    Image.fromarray(create_gradient()).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert np.array_equal(Photo(tmp_path / "a.png").pixels(), create_gradient())


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_values_are_scaled(tmp_path, suffix):
    gray = create_gradient()[..., 0]
    Image.fromarray(gray.astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    assert np.array_equal(Photo(tmp_path / f"a.{suffix}").pixels()[..., 1], gray)


def test_12_bit_values_use_full_range():
    assert Photo(np.array([[0, 2048, 4095]], np.uint16)).pixels()[0, :, 0].tolist() == [0, 128, 255]


def test_transparent_pixels_become_white():
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0]]], np.uint8)
    assert Photo(rgba).pixels().tolist() == [[[10, 20, 30], [255, 255, 255]]]


@pytest.mark.parametrize(
    "array",
    [
        create_gradient(),
        create_gradient() / 255,
        create_gradient().astype(int),
        create_gradient().astype(np.float32),
    ],
)
def test_arrays_of_any_numeric_dtype_are_read(array):
    assert np.array_equal(Photo(array).pixels(), create_gradient())


@pytest.mark.parametrize("source", [np.zeros((3, 8, 8)), np.zeros((0, 8)), np.zeros(8), 7])
def test_invalid_source_is_rejected(source):
    with pytest.raises(InputError, match="must"):
        Photo(source)


def test_large_jpeg_pixels_are_independent_of_call_order(tmp_path):
    path = tmp_path / "large.jpg"
    Image.fromarray(create_gradient(2003, 1205)).save(path, exif=create_exif(6))
    requests = [((120, 200), None), (None, None), ((50, 50), (700, 1500, 505, 503)), ((600, 1000), None)]
    forward_image, backward_image = Photo(path), Photo(path)
    forwards = [forward_image.pixels(*request) for request in requests]
    backwards = [backward_image.pixels(*request) for request in reversed(requests)][::-1]
    exact = Photo(forwards[1])
    for request, first, second in zip(requests, forwards, backwards, strict=True):
        assert np.array_equal(first, second)
        assert compute_mean_error(first, exact.pixels(*request)) < 1


def test_draft_approximates_exact_pixels_without_changing_them(tmp_path):
    path = tmp_path / "large.jpg"
    Image.fromarray(create_gradient(4001, 603)).save(path, exif=create_exif(8))
    image = Photo(path)
    for request in [((30, 200), None), ((50, 50), (301, 3500, 302, 501)), ((2, 2), (602, 4000, 1, 1))]:
        assert compute_mean_error(image.get_draft().pixels(*request), Photo(path).pixels(*request)) < 1.5
        assert np.array_equal(image.pixels(*request), Photo(path).pixels(*request))
    assert np.array_equal(image.get_draft().pixels(), Photo(path).pixels())


def test_image_is_decoded_lazily_and_once(tmp_path):
    path = tmp_path / "a.png"
    Image.new("RGB", (8, 8), "red").save(path)
    image = Photo(path)
    Image.new("RGB", (8, 8), "blue").save(path)
    assert image.pixels()[0, 0].tolist() == [0, 0, 255]
    path.unlink()
    assert image.pixels((2, 2))[0, 0].tolist() == [0, 0, 255]


def test_read_errors_name_their_cause(tmp_path):
    path = tmp_path / "a.jpg"
    with pytest.raises(UnreadableError, match=r"a\.jpg: No such file"):
        Photo(path)
    Image.fromarray(create_gradient()).save(path)
    for content, cause in [
        (path.read_bytes()[:-300], "truncated"),
        (b"", "empty"),
        (b"text", "not an image"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UnreadableError, match=cause):
            Photo(path).pixels()


@pytest.mark.parametrize(("side", "is_allowed"), [(15_000, True), (16_000, False), (60_000, False)])
def test_size_limit_is_checked_from_header(tmp_path, side, is_allowed):
    path = tmp_path / "a.png"
    header = encode_png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + encode_png_chunk(b"IDAT", b"") + encode_png_chunk(b"IEND", b"")
    )
    if is_allowed:
        assert Photo(path).size == (side, side)
    else:
        with pytest.raises(UnreadableError, match="250 megapixels"):
            Photo(path)


def test_fit_size_neither_enlarges_nor_reaches_zero():
    assert [fit_size(size, 100) for size in [(400, 300), (40, 30), (9000, 1)]] == [
        (100, 75),
        (40, 30),
        (100, 1),
    ]


def test_every_sample_file_is_read(data_directory):
    with (data_directory / "formats" / "MANIFEST.csv").open() as manifest:
        rows = list(csv.DictReader(manifest))
    assert rows
    for row in rows:
        image = Photo(data_directory / "formats" / row["file"])
        assert sorted(image.size) == sorted([int(row["width"]), int(row["height"])])
        assert image.pixels().shape == (*image.size[::-1], 3)


@pytest.mark.parametrize("pattern", ["exif_orientation/Landscape_*", "avif/rot*", "webp/hopper*"])
def test_rotated_sample_files_decode_equally(data_directory, pattern):
    first, *variants = [Photo(path).pixels((48, 32)) for path in (data_directory / "formats").glob(pattern)]
    assert max(compute_mean_error(first, variant) for variant in variants) < 5
