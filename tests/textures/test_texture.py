import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.editor.pictures import Picture
from coseg.interactive.correction.growth import Role
from coseg.interactive.shapes import Line, within
from coseg.io.archives import pack, unpack
from coseg.io.masks import read_ids
from coseg.textures import tiles
from coseg.textures.samples import Samples, swatch
from coseg.textures.texton import Texton

METHODS = pytest.mark.parametrize("method", ["texton", "auto"])
BOXES = [(4, 4, 48, 48), (96, 20, 48, 48), (50, 112, 48, 32)]


def mask(photo, method="texton", **options):
    return coseg.texture(photo, method=method, **options).photos[0].segmentation.mask


def tinted(grey, shift):
    return (grey[..., None] + np.array(shift)).clip(0, 255).astype(np.uint8)


@METHODS
def test_samples_of_the_least_size_part_a_mosaic(mosaic, weave, method):
    found = mask(mosaic[0], method, samples=[weave(kind, 32) for kind in range(3)])
    assert (found == mosaic[1]).mean() > 0.93


@METHODS
def test_strokes_keep_their_ids_and_pixels(mosaic, method):
    strokes = np.zeros((150, 150), np.uint8)
    strokes[10:70, 30:33], strokes[10:70, 120:123], strokes[125:128, 20:130] = 7, 3, 20
    run = coseg.texture(mosaic[0], method=method, scribbles=strokes, names="a,b,c")
    found = run.photos[0].segmentation.mask
    assert {one.id: one.name for one in run.classes} == {3: "a", 7: "b", 20: "c"}
    assert (found == np.array([0, 7, 3, 20])[mosaic[1]]).mean() > 0.9
    assert np.array_equal(found[strokes > 0], strokes[strokes > 0])


@METHODS
def test_boxes_teach_a_model_that_is_saved_as_plain_arrays(mosaic, weave, tmp_path, method):
    saved = tmp_path / "model.npz"
    found = mask(mosaic[0], method, boxes=BOXES, names="a,b,c", save_model=saved)
    assert (found == mosaic[1]).mean() > 0.93
    assert np.load(saved, allow_pickle=False)["_version"] == 1
    run = coseg.texture(mosaic[0], model=saved)
    assert (run.photos[0].segmentation.mask == found).mean() > 0.99
    assert [one.name for one in run.classes] == ["a", "b", "c"]
    assert sum(run.groups[0].feature_weights.values()) == pytest.approx(1)


def test_a_model_that_does_not_fit_is_refused(mosaic, weave, tmp_path):
    saved = tmp_path / "model.npz"
    mask(mosaic[0], "auto", boxes=BOXES[:2], save_model=saved)
    arrays = unpack(saved.read_bytes())
    with pytest.raises(coseg.InputError, match="Leave out --method"):
        mask(mosaic[0], "texton", model=saved)
    for content, message in [
        (pack(arrays | {"_version": np.array(2)}), "format version 2"),
        (pack(arrays | {"grey/signature": -arrays["grey/signature"]}), "another DINOv2"),
        (pack(arrays)[:999], "damaged"),
    ]:
        saved.write_bytes(content)
        with pytest.raises(coseg.InputError, match=message):
            coseg.texture(mosaic[0], model=saved)


@METHODS
def test_colour_parts_twins_and_its_samples_work_on_grey(mosaic, weave, method):
    red, green = (40, -20, 0), (-40, 20, 0)
    samples = [tinted(weave(0), red), tinted(weave(1), green), tinted(weave(2), red), tinted(weave(2), green)]
    twins = np.hstack([tinted(weave(2, 64, 1), red), tinted(weave(2, 64, 2), green)])
    in_colour, in_grey = coseg.texture([twins, mosaic[0]], samples=samples, method=method).photos
    assert (in_colour.segmentation.mask == np.repeat([3, 4], 64)).mean() > 0.97
    assert (in_grey.segmentation.mask.clip(0, 3) == mosaic[1]).mean() > 0.9


def test_16_bit_samples_share_one_scale_with_the_photo(weave, tmp_path):
    def deep(level, seed):
        return weave(2, 64, seed).astype(np.uint16) * 2 + level

    levels = (500, 2000, 3000, 5000)
    Image.fromarray(np.hstack([deep(level, 1) for level in levels])).save(tmp_path / "deep.png")
    found = mask(tmp_path / "deep.png", samples=[deep(level, 0) for level in levels])
    assert (found == np.repeat([1, 2, 3, 4], 64)).mean() > 0.95


def test_32_classes():
    y, x = np.mgrid[:32, :32]
    samples = [
        (30 + 26 * (i // 4) + 25 * np.sin([x, y, x + y, x - y][i % 4])).astype(np.uint8) for i in range(32)
    ]
    found = mask(
        np.block([samples[row::4] for row in range(4)]).astype(np.uint8), samples=samples, smoothness=0.5
    )
    assert found[16::32, 16::32].T.ravel().tolist() == list(range(1, 33))


def test_tiles_give_the_costs_of_the_whole_picture(weave, monkeypatch):
    pictures = [tinted(weave(kind), (0, 0, 0)) for kind in (0, 2)]
    lesson = Texton().learn(Samples({1: "a", 2: "b"}, [swatch(one, i) for i, one in enumerate(pictures)]))
    rgb = tinted(weave(2, 301)[:233], (0, 0, 0))
    whole = tiles.blended(rgb, lambda part: Texton().costs(lesson, part), 2)
    monkeypatch.setattr(tiles, "TILE", 160)
    assert len(tiles.tiles(rgb.shape)) == 6
    assert np.allclose(tiles.blended(rgb, lambda part: Texton().costs(lesson, part), 2), whole, atol=1e-3)


def test_a_folder_is_a_run_like_any_other(files, mosaic, weave, monkeypatch):
    samples = (files / "samples").rename(files / "photos" / "samples")

    def again():
        return coseg.texture(files / "photos", files / "out", samples=samples, method="texton")

    run = again()
    assert [photo.name for photo in run.photos] == ["a.png", "b.png"]
    assert [(one.id, one.name) for one in run.classes] == [(1, "w2"), (2, "w10"), (3, "x")]
    assert (read_ids(files / "out/masks/a.png") == mosaic[1]).mean() > 0.93
    share = run.groups[0].shares[3]
    assert share == pytest.approx((49 * 150 + 48**2) / (150**2 + 48**2), abs=0.03)
    assert f"{share:.1%} of the area" in (files / "out/report.html").read_text("utf-8")
    assert coseg.export(files / "out", files / "set", "coco").instance_count >= 4
    with pytest.raises(coseg.InputError, match="coseg texture"):
        coseg.Project(files / "out").apply()

    seen, costs = [], Texton.costs
    monkeypatch.setattr(Texton, "costs", lambda *given: seen.append(given[2].shape) or costs(*given))
    Image.fromarray(weave(1, 40, 4)).save(files / "photos/c.png")
    assert np.all(again().photos[2].segmentation.mask == 2)
    assert seen == [(40, 40, 3)]
    (samples / "x.png").rename(samples / "a.png")
    assert np.all(again().photos[1].segmentation.mask == 1)


def test_the_command_writes_a_mask_and_reports_shares(files, mosaic):
    command = "-m coseg texture photos/a.png --samples samples --method texton -o mask.png --json"
    done = subprocess.run([sys.executable, *command.split()], cwd=files, capture_output=True, check=True)
    shares = [one["share"] for one in json.loads(done.stdout)["groups"][0]["classes"]]
    assert np.allclose(np.bincount(read_ids(files / "mask.png").ravel())[1:] / 150**2, shares)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": "one"}, "only bark has a sample"),
        ({"samples": "empty"}, "folder empty holds no picture"),
        ({"samples": "hollow"}, r"hollow.moss holds no picture"),
        ({"samples": "small"}, r"bark.png is 40 x 31 pixels"),
        ({"samples": [np.zeros((32, 32))] * 33}, "33 classes"),
        ({"boxes": BOXES[:1]}, "only class 1"),
        ({"boxes": [BOXES[0], (130, 0, 40, 40)]}, "130,0,40,40 is 20 x 40"),
        ({"boxes": [BOXES[0], BOXES[0]]}, "overlaps"),
        ({}, "in one way"),
        ({"samples": "samples", "out": "photos/a.png"}, "one of the inputs"),
        ({"samples": "samples", "out": "samples/x.png"}, "one of the inputs"),
        ({"samples": "samples", "out": "samples/y.png"}, "among the samples"),
        ({"samples": "samples", "names": "a,b,c,d"}, "--names"),
    ],
)
def test_bad_input_is_named(files, monkeypatch, options, message):
    monkeypatch.chdir(files)
    for folder in ("one", "empty", "hollow/moss", "small"):
        (files / folder).mkdir(parents=True)
    for name in ("one/bark", "hollow/bark", "small/moss"):
        Image.new("L", (40, 40)).save(f"{name}.png")
    Image.new("L", (40, 31)).save("small/bark.png")
    with pytest.raises(coseg.InputError, match=message):
        coseg.texture("photos/a.png", **options)


@pytest.mark.parametrize("method", ["texton", "texture"])
def test_the_editors_stroke_and_box_take_a_texture(files, mosaic, method):
    coseg.texture(files / "photos", files / "out", samples=files / "samples", method="texton")
    project = coseg.Project(files / "out")
    selector = Picture(project.photos()[0].open_image(), project).selector
    selector.prepare(method, (0, 0, 150, 150))
    line, view = Line.through([(25, 20), (30, 70)], 3), (0, 0, 150, 150)
    stroked = selector.stroke(line, lambda window: np.full(window.shape, Role.FREE, np.uint8), method, view)
    for piece in (stroked, selector.box((0, 0, 95, 105), method)):
        found = np.zeros((150, 150), bool)
        found[within(piece.box)] = piece.mask
        assert (found == (mosaic[1] == 1)).mean() > 0.9
