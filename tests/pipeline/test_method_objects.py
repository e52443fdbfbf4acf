"""A user's method object resumes like a built-in method if it has a `fingerprint`."""

from types import SimpleNamespace

import pytest

import coseg
from coseg.core.progress import SEGMENTING

IMAGE_COUNT = 12


@pytest.fixture
def image_directory(tmp_path, write_squares):
    for index in range(IMAGE_COUNT):
        write_squares(f"{index:02}.png", "rg" if index % 2 else "r")
    return tmp_path / "photos"


@pytest.fixture(params=["teachable", "unsupervised"])
def run_method(request, image_directory, output_directory, create_method):
    """Run a new method object with the given attributes, and return how many images it segmented."""

    def run_method(progress=None, **attributes):
        method = recorder = create_method()
        if request.param == "unsupervised":
            names = ("cache_key", "sample_size", "describe", "learn")
            method = SimpleNamespace(**{name: getattr(recorder, name) for name in names})
        vars(method).update(attributes)
        coseg.run(image_directory, output_directory, method=method, workers=1, progress=progress)
        return len(recorder.segmented_sizes)

    return run_method


def interrupt_after_five_images(stage, completed_count, _):
    if (stage, completed_count) == (SEGMENTING, 5):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("attributes", "expected_count"), [({"fingerprint": "1"}, IMAGE_COUNT - 5), ({}, IMAGE_COUNT)]
)
def test_interrupted_run_resumes_only_with_fingerprint(
    run_method, output_directory, read_square_ids, attributes, expected_count
):
    with pytest.raises(KeyboardInterrupt):
        run_method(interrupt_after_five_images, **attributes)
    assert run_method(**attributes) == expected_count
    assert [read_square_ids(output_directory, name) for name in ("00.png", "11.png")] == [
        [1, 0, 0, 0],
        [1, 2, 0, 0],
    ]


def test_unchanged_rerun_segments_nothing(run_method, output_directory, read_files):
    assert run_method(fingerprint="1") == IMAGE_COUNT
    before = read_files(output_directory)
    assert run_method(fingerprint="1") == 0
    assert read_files(output_directory) == before


def test_rerun_segments_only_added_images(run_method, write_squares, output_directory, read_square_ids):
    run_method(fingerprint="1")
    write_squares("added.png", "gr")
    assert run_method(fingerprint="1") == 1
    assert read_square_ids(output_directory, "added.png") == [2, 1, 0, 0]


@pytest.mark.parametrize("changes", [{"fingerprint": "2"}, {"cache_key": "changed"}])
def test_changed_fingerprint_or_cache_key_segments_every_image(run_method, changes):
    run_method(fingerprint="1")
    assert run_method(**{"fingerprint": "1"} | changes) == IMAGE_COUNT


def test_results_are_never_reused_without_fingerprint(run_method):
    assert [run_method(), run_method()] == [IMAGE_COUNT, IMAGE_COUNT]
