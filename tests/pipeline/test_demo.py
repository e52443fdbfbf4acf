"""The real default method, from end to end. The first run downloads its weights."""

import os
import subprocess
import sys

import numpy as np
import pytest

import coseg

OFFLINE_CLI_SCRIPT = """
import sys

def reject_connection(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("opened a connection")

sys.addaudithook(reject_connection)
from coseg.cli import main
main()
"""


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    return coseg.demo(tmp_path_factory.mktemp("demo"))


def run_offline_command(*arguments, **environment):
    command = [sys.executable, "-c", OFFLINE_CLI_SCRIPT, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_demo_finds_exactly_the_cups_and_coins(demo_run):
    class_ids = {
        image.path.stem: sorted(instance.class_id for instance in image.instances)
        for image in demo_run.photos
    }
    assert class_ids == {
        "bricks": [1, 2],
        "cat": [],
        "galaxies": [1, 1, 1],
        "grass": [1, 1],
        "gravel": [1, 2],
        "launch pad": [1],
        "lawn": [2, 2],
        "path": [2],
        "table": [2, 2, 2],
    }
    assert "composed" in demo_run.notes[-1]


def test_offline_process_with_one_worker_reproduces_masks(demo_run, tmp_path):
    result = run_offline_command("run", demo_run.out / "photos", "-o", tmp_path, "--workers", "1")
    assert result.returncode == 0, result.stderr
    for image in demo_run.photos:
        assert (
            tmp_path / image.mask_path.relative_to(demo_run.out)
        ).read_bytes() == image.mask_path.read_bytes()


def test_missing_weights_error_gives_remedy(demo_run, tmp_path):
    empty_directory = str(tmp_path / "empty")
    environment = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": empty_directory, "COSEG_CACHE": empty_directory}
    result = run_offline_command("run", demo_run.out / "photos", "-o", tmp_path / "out", **environment)
    assert result.returncode == 2
    assert "pass that directory in place of the model" in result.stderr
    assert "Traceback" not in result.stderr


def test_single_image_run_segments_main_object_and_adds_note(demo_run):
    (group_result,) = (image for image in demo_run.photos if image.name == "grass.jpg")
    single_image_run = coseg.run(group_result.path)
    assert coseg.score(single_image_run.photos[0].segmentation.mask, group_result.mask_path).j > 0.8
    assert "--each" in single_image_run.notes[0]


@pytest.mark.parametrize("each", [False, True])
def test_degenerate_images_get_masks_of_their_size(tmp_path, each):
    noise = np.random.default_rng(0).integers(0, 256, (3000, 3, 3), np.uint8)
    images = [noise[:1, :1], noise, noise[:, :1].transpose(1, 0, 2), np.zeros((50, 60), np.uint8)]
    run = coseg.run(images, tmp_path, each=each)
    assert [image.segmentation.mask.shape for image in run.photos] == [image.shape[:2] for image in images]


def test_demo_refuses_to_replace_project(write_squares, create_method, tmp_path):
    coseg.run(write_squares("a.png", "r"), tmp_path / "out", method=create_method())
    with pytest.raises(coseg.InputError, match="would replace"):
        coseg.demo(tmp_path / "out")
