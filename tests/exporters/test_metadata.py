"""Exported images hold no location, preview or video, unless `keep_metadata` asks for them."""

import io
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

import coseg
from coseg.exporters import pictures
from coseg.exporters.stripping import strip_metadata
from coseg.project.storage.results import PhotoResult

SECRET = b"SECRET-LOCATION"
ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta><rdf:Description exif:GPSLatitude="' + SECRET + b'" tiff:Orientation="%d"/></x:xmpmeta>'
VIDEO = b"\0\0\0\x18ftypmp42" + SECRET + b"\xff\xd9\0"
PIXELS = np.random.default_rng(0).integers(90, 140, (48, 64, 3), np.uint8)
PIXELS[10:30, 10:30] = 255, 0, 0
ORIENTATIONS = {
    "a.jpg": 1,
    "b.jpg": 6,
    "c.png": 1,
    "d.png": 6,
    "e.heic": 6,
    "f.webp": 1,
    "g.avif": 1,
    "h.tif": 6,
}
IMAGE_FORMATS = ["coco", "yolo", "yolo-boxes", "labelme", "voc", "cutout", "colmap"]


def encode_image(image_format, mode="RGB", **options):
    encoded = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(encoded, image_format, **options)
    return encoded.getvalue()


def encode_segment(marker, payload):
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload


def encode_chunk(chunk_type, data):
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)


def encode_exif(orientation):
    exif = Image.Exif()
    exif.update({Base.Orientation: orientation, Base.Make: "Acme", Base.Model: "One"})
    exif[IFD.Exif] = {Base.FocalLengthIn35mmFilm: 26, Base.UserComment: SECRET}
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (48.0, 51.0, 30.0), GPS.GPSAreaInformation: SECRET}
    return exif.tobytes()


IPTC = encode_segment(0xED, b"Photoshop 3.0\0" + b"8BIM\4\4\0\0\0\0\0\x14" + b"\x1c\2\x5a\0\x0f" + SECRET)
PREVIEW = encode_image("JPEG", comment=SECRET)
JPEG_SEGMENTS = {
    "exif with thumbnail": encode_segment(0xE1, encode_exif(1) + PREVIEW),
    "xmp": encode_segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP % 1),
    "iptc": IPTC,
    "jfxx thumbnail": encode_segment(0xE0, b"JFXX\0\x10" + PREVIEW),
    "flashpix": encode_segment(0xE2, b"FPXR\0" + SECRET),
    "content credentials": encode_segment(0xEB, b"JP" + SECRET),
    "comment after fill bytes": b"\xff\xff" + encode_segment(0xFE, SECRET),
}


@pytest.mark.parametrize("name", JPEG_SEGMENTS)
def test_strip_metadata_removes_jpeg_segments_before_between_and_after_scans(name):
    clean = encode_image("JPEG", progressive=True, restart_marker_blocks=2, icc_profile=ICC_PROFILE)
    assert clean.count(b"\xff\xda") > 1
    for offset in 2, clean.index(b"\xff\xda"), clean.rindex(b"\xff\xda"), len(clean) - 2:
        stripped = strip_metadata(clean[:offset] + JPEG_SEGMENTS[name] + clean[offset:] + VIDEO)
        assert stripped.replace(b"\xff\xff\xff", b"\xff") == clean


@pytest.mark.parametrize("options", [{}, {"keep_rgb": True}, {"mode": "CMYK"}, {"mode": "L"}], ids=str)
def test_strip_metadata_keeps_what_jpeg_decoding_needs(options):
    clean = encode_image("JPEG", **options)
    assert strip_metadata(clean) == strip_metadata(clean[:-2]) == clean


def test_strip_metadata_removes_jfif_thumbnail_and_secondary_images():
    clean = encode_image("JPEG")
    with_thumbnail = clean[:2] + encode_segment(0xE0, clean[6:18] + b"\5\1" + SECRET) + clean[20:]
    multi_picture = encode_image("MPO", save_all=True, append_images=[Image.fromarray(PIXELS[::-1])])
    assert strip_metadata(with_thumbnail) == strip_metadata(multi_picture) == clean


@pytest.mark.parametrize("chunk_type", [b"eXIf", b"tEXt", b"zTXt", b"iTXt", b"tIME", b"caBX", b"fdAT"])
def test_strip_metadata_removes_png_chunks_and_trailer(chunk_type):
    clean = encode_image("PNG", "P", icc_profile=ICC_PROFILE, transparency=0)
    for offset in 33, len(clean) - 12:
        content = clean[:offset] + encode_chunk(chunk_type, SECRET) + clean[offset:] + VIDEO
        assert strip_metadata(content) == clean


@pytest.fixture(scope="module")
def geotagged_project(tmp_path_factory, squares):
    directory = tmp_path_factory.mktemp("geotagged")
    (directory / "images").mkdir()
    for name, orientation in ORIENTATIONS.items():
        path, chunks = directory / "images" / name, PngImagePlugin.PngInfo()
        chunks.add_itxt("XML:com.adobe.xmp", XMP % orientation)
        chunks.add_text("Location", SECRET)
        options = {"exif": encode_exif(orientation), "xmp": XMP % orientation, "icc_profile": ICC_PROFILE}
        Image.fromarray(PIXELS).save(path, pnginfo=chunks, extra=IPTC, comment=SECRET, **options)
        if path.suffix in (".jpg", ".png"):
            path.write_bytes(path.read_bytes() + VIDEO)
    coseg.run(directory / "images", directory / "out", method=squares())
    return directory


def export_images(directory, destination, format, **options):
    """Map each source image's name to the path of its exported image."""
    coseg.export(directory / "out", destination, format, **options)
    root = destination / {"voc": "JPEGImages", "labelme": "", "cutout": ""}.get(format, "images")
    paths = {path.name[0]: path for path in root.rglob("[a-h].*") if path.suffix != ".json"}
    return {name: paths[name[0]] for name in ORIENTATIONS}


@pytest.mark.parametrize("format", IMAGE_FORMATS)
def test_export_keeps_only_color_profile_by_default(geotagged_project, tmp_path, format):
    for name, path in export_images(geotagged_project, tmp_path, format).items():
        with Image.open(path) as image:
            assert image.info["icc_profile"] == ICC_PROFILE, name
            assert IFD.GPSInfo not in image.getexif() if format == "colmap" else not image.getexif(), name
        assert path.suffix != ".jpg" or path.read_bytes().endswith(b"\xff\xd9")
    assert [path for path in tmp_path.rglob("*.*") if SECRET in path.read_bytes()] == []


def test_export_strips_without_recoding(geotagged_project, tmp_path):
    paths = export_images(geotagged_project, tmp_path, "yolo")
    assert paths["a.jpg"].read_bytes() == encode_image("JPEG", icc_profile=ICC_PROFILE)
    assert paths["c.png"].read_bytes() == encode_image("PNG", icc_profile=ICC_PROFILE)


def test_colmap_images_keep_camera_and_focal_length(geotagged_project, tmp_path):
    for name, path in export_images(geotagged_project, tmp_path, "colmap").items():
        with Image.open(path) as image:
            exif = image.getexif()
            assert (exif[Base.Make], exif[Base.Model]) == ("Acme", "One"), name
            assert exif.get_ifd(IFD.Exif) == {Base.FocalLengthIn35mmFilm: 26}, name
            assert exif[Base.Orientation] == (ORIENTATIONS[name] if path.name == name else 1), name


@pytest.mark.parametrize("format", IMAGE_FORMATS)
def test_keep_metadata_keeps_location_and_resets_orientation(geotagged_project, tmp_path, format):
    paths = export_images(geotagged_project, tmp_path, format, keep_metadata=True)
    for name, path in paths.items():
        with Image.open(path) as image:
            exif = image.getexif()
            assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (48, 51, 30), name
            assert name == "h.tif" or SECRET in image.info["xmp"], name  # Pillow saves no XMP in a TIFF.
            if format != "colmap":
                assert exif[Base.Orientation] == 1, name
                assert b'Orientation="6"' not in path.read_bytes(), name
    assert Image.open(io.BytesIO(paths["d.png"].read_bytes())).text["Location"] == SECRET.decode()
    if format != "cutout":
        assert IPTC in paths["b.jpg"].read_bytes()
        assert paths["a.jpg"].read_bytes() == (geotagged_project / "images/a.jpg").read_bytes()


def test_keep_metadata_uses_png_if_metadata_exceeds_jpeg_segment():
    xmp = b" " * 70_000
    with Image.open(io.BytesIO(encode_image("WEBP", xmp=xmp))) as image:
        suffix, content = pictures.encode_oriented_image(image, keep_metadata=True)
    assert (suffix, Image.open(io.BytesIO(content)).info["xmp"]) == (".png", xmp)


@pytest.mark.parametrize("keep_metadata", [False, True])
def test_corrupt_exif_does_not_fail_conversion(keep_metadata):
    with Image.open(io.BytesIO(encode_image("WEBP", exif=b"not a TIFF header"))) as image:
        _, content = pictures.encode_oriented_image(image, keep_metadata, keep_camera=True)
    assert Image.open(io.BytesIO(content)).size == (64, 48)


def test_keep_metadata_is_refused_for_single_file(geotagged_project, tmp_path):
    with pytest.raises(coseg.InputError, match="a single file has none"):
        coseg.export(geotagged_project / "out", tmp_path / "a.json", "coco", keep_metadata=True)


@pytest.mark.parametrize("format", [*IMAGE_FORMATS, "nerfstudio"])
def test_export_decodes_only_verified_bytes(geotagged_project, tmp_path, monkeypatch, format):
    def open_image(image):
        return SimpleNamespace(path=tmp_path / "missing", read_bytes=image.path.read_bytes)

    monkeypatch.setattr(PhotoResult, "open_image", open_image)
    assert set(coseg.export(geotagged_project / "out", tmp_path, format).photos) == ORIENTATIONS.keys()
