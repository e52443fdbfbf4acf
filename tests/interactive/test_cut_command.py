import json
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw

import coseg
from coseg.cli import main
from coseg.refinement.matting import create_cutout


@pytest.fixture
def run_command(create_scene, tmp_path, monkeypatch, capsys):
    """Return a function that runs `coseg cut` on image.png, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    image = Image.fromarray(create_scene()[0])
    image.save("image.png")
    ImageDraw.Draw(image).line([(30, 40), (50, 50)], "#ffff00", 3)
    ImageDraw.Draw(image).line([(5, 5), (75, 5), (105, 45), (75, 85)], "#ff00ff", 3)
    image.save("strokes.png")

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["coseg", "cut", "image.png", *arguments.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run


def read_png(name):
    with Image.open(name) as image:
        return np.array(image), image.getpalette()


def test_command_writes_every_output(run_command, create_scene):
    rgb, ground_truth = create_scene()
    extras = "--probabilities p.npy --overlay o.png --cutout c.png"
    status, output = run_command(f"--scribbles strokes.png --method mlrw -o new/m.png {extras} --json")
    mask, palette = read_png("new/m.png")
    assert status == 0
    assert np.array_equal(mask, np.where(ground_truth == 1, 1, 2))
    assert palette[3:9] == [255, 255, 0, 255, 0, 255]
    labels = json.loads(output[: output.rindex("}") + 1])["labels"]
    assert [label["area"] for label in labels] == np.bincount(mask.ravel())[1:].tolist()
    assert np.array_equal(np.load("p.npy").argmax(axis=0) + 1, mask)
    assert np.array_equal(read_png("c.png")[0], create_cutout(rgb, ground_truth == 1))
    assert read_png("o.png")[0][45, 40, 1] > rgb[45, 40, 1] + 50


@pytest.mark.parametrize(
    "prompts",
    [
        "--scribbles strokes.png --background 2 --method grf",
        "--scribbles strokes.png --background magenta --box 8,13,64,64 --method spline",
        "--click 40,45 --click 5,5,0 --click 100,45,0 --method graph-cut",
        "--outline 40,21,61,57 --outline 19,57",
        "--box 8,13,64,64",
    ],
)
def test_each_prompt_type_segments_object(run_command, create_scene, prompts):
    assert run_command(f"{prompts} -o m.png -q") == (0, "")
    assert (read_png("m.png")[0] == (create_scene()[1] == 1)).mean() > 0.985


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o m.png", "no strokes, clicks, box or trimap"),
        ("--click 4,4,0 -o m.png", "Only the background"),
        ("--click 4 -o m.png", "--click must be X,Y or X,Y,LABEL"),
        ("--box 0.1,0.1,0.8,0.8 -o m.png", "--box must be in pixels"),
        ("--click 0.5,0.5 -o m.png", "--click must be in pixels"),
        ("--box 500,500,9,9 -o m.png", "outside the image"),
        ("--scribbles missing.png -o m.png", "Cannot read missing.png"),
        ("--scribbles strokes.png --background 9 -o m.png", "drawn: 1 (#ffff00), 2 (#ff00ff)"),
        ("--outline 1,1,9,9,1,9 --click 4,4 -o m.png", "--outline defines the mask itself"),
        ("--click 4,4 --sam-model x -o m.png", "--sam-model has no effect without --quality best"),
        ("--click 4,4 --method grf --device cuda -o m.png", "--device cuda has no effect"),
        ("--click 4,4 -o image.png", "one of the inputs"),
        ("--scribbles strokes.png -o m.png --overlay ./strokes.png", "one of the inputs"),
        ("--click 4,4 -o m.png --cutout m.png", "two outputs"),
        ("--click 4,4 -o m.jpg", "must end in .png"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(run_command, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output = run_command(arguments)
    assert status == 2
    assert message in output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_empty_mask_prints_warning(run_command):
    status, output = run_command("--box 70,5,1,1 -o m.png")
    assert (status, read_png("m.png")[0].any()) == (0, False)
    assert "The mask is empty" in output


def test_cut_accepts_array_and_returns_instance_per_label(create_scene, tmp_path):
    rgb, ground_truth = create_scene()
    clicks = [(40, 45, 9), (100, 45, 4), (5, 5, 0)]
    result = coseg.cut(rgb, clicks=clicks, method="gmmrf", probabilities=tmp_path / "p.png")
    assert np.array_equal(result.mask, np.array([0, 9, 4])[ground_truth])
    assert [(instance.class_id, instance.box) for instance in result.instances] == [
        (4, (85, 25, 40, 40)),
        (9, (16, 21, 49, 49)),
    ]
    assert np.array_equal(read_png(tmp_path / "p.png")[0] > 127, ground_truth > 0)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("box", "1,1,5,5"),
        ("clicks", (4, 4)),
        ("clicks", [(4,)]),
        ("out", 3),
        ("method", None),
        ("device", "gpu"),
    ],
)
def test_cut_names_parameter_with_invalid_value(create_scene, parameter, value):
    with pytest.raises(coseg.InputError, match=f"^{parameter} must"):
        coseg.cut(create_scene()[0], **{parameter: value})
