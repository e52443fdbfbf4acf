import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from scipy.sparse.linalg import spsolve
from skimage import data

from coseg import Cutter, InputError
from coseg.core.constants import CutMethod
from coseg.interactive.classical import seeded
from coseg.interactive.registry import CUT_METHODS, create_cut_method
from coseg.io.images import Photo
from coseg.solvers.lattice import assemble_system

METHODS = get_args(CutMethod)
QUADRATIC_METHODS = ["mlrw", "slrw", "random-walker", "grf", "llgc", "local-spline"]


def create_cutter_with_strokes(rgb, method, scale=1, labels=(3, 7, 200)):
    cutter = Cutter(rgb, method)
    lines = ([(4, 84), (4, 4), (74, 4), (74, 84), (134, 84)], [(30, 40), (50, 50)], [(95, 35), (115, 55)])
    for line, label in zip(lines, labels, strict=True):
        cutter.add_stroke(np.array(line) * scale, label, radius=scale)
    return cutter


@pytest.mark.parametrize("method", METHODS)
def test_three_labels_keep_ids_and_have_valid_probabilities(create_scene, method):
    rgb, ground_truth = create_scene()
    cutter = create_cutter_with_strokes(rgb, method)
    cutter.add_stroke([(40, 30)], 200, radius=0)

    probabilities = cutter.probabilities()

    assert (cutter.mask == np.array([3, 7, 200])[ground_truth]).mean() > 0.93
    assert cutter.mask[30, 40] == 200
    assert cutter.labels == (3, 7, 200)
    assert probabilities.min() >= 0
    assert probabilities.max() <= 1
    assert np.allclose(probabilities.sum(axis=0), 1, atol=1e-4)
    label_probabilities = np.take_along_axis(
        probabilities, np.searchsorted(cutter.labels, cutter.mask)[None], axis=0
    )[0]
    assert np.array_equal(label_probabilities, probabilities.max(axis=0))


@pytest.mark.parametrize("method", METHODS)
def test_box_prompt_segments_object(create_scene, method):
    rgb, ground_truth = create_scene()
    cutter = Cutter(rgb, method)
    cutter.set_box((8, 13, 64, 64))
    assert (cutter.mask == (ground_truth == 1)).mean() > 0.96
    assert not cutter.mask[:, 72:].any()


@pytest.mark.parametrize("method", METHODS)
def test_single_pixel_seeds_on_uniform_and_gray_images(method):
    uniform = np.full((30, 40), 128, np.uint8)
    two_tone = np.where(np.arange(40) < 15, uniform, 20).astype(np.uint8)
    for gray in (uniform, two_tone):
        cutter = Cutter(gray, method)
        cutter.add_stroke([(5, 15)], 1, radius=0)
        cutter.add_stroke([(34, 15)], 2, radius=0)
        assert (cutter.mask[15, 5], cutter.mask[15, 34]) == (1, 2)
        assert np.isfinite(cutter.probabilities()).all()
    assert (cutter.mask == np.where(two_tone == 128, 1, 2)).mean() > 0.9


@pytest.mark.parametrize("name", QUADRATIC_METHODS)
def test_solver_matches_direct_solution_from_cold_and_warm_start(name):
    method = create_cut_method(Photo(data.chelsea()[::3, ::3]), name, "balanced", "cpu")
    seeds = np.full(method.rgb.shape[:2], 255, np.uint8)
    seeds[30:70, 60], seeds[5:40, 140] = 0, 1
    for label in (255, 1):
        seeds[80:95, 5] = label
        data_weights, targets = method.build_data_term(method.edge_weights, seeds, 2)
        matrix, right_sides = assemble_system(method.edge_weights, data_weights, targets)
        exact = spsolve(matrix.to_sparse().tocsc(), right_sides.T).T.reshape(len(right_sides), -1)
        expected = exact[0] > (exact[1] if len(exact) == 2 else 0.5)

        scores = method.compute_scores(seeds, 2)

        assert ((scores[0] > scores[1])[np.isfinite(data_weights)] == expected).mean() >= 0.999


def test_llgc_matches_normalized_system(create_scene):
    method = create_cut_method(Photo(create_scene()[0][20:50:2, 5:45:2]), "llgc", "balanced", "cpu")
    seeds = np.full((15, 20), 255, np.uint8)
    seeds[1, 1], seeds[12, 15] = 0, 1
    zeros = np.zeros((1, 15, 20), np.float32)
    laplacian = assemble_system(method.edge_weights, zeros[0], zeros)[0].to_sparse().toarray()
    sqrt_degrees = np.sqrt(laplacian.diagonal())
    alpha, normalized = (
        1 / (1 + method.decay / 300),
        np.eye(300) - laplacian / np.outer(sqrt_degrees, sqrt_degrees),
    )
    expected = np.linalg.solve(np.eye(300) - alpha * normalized, (seeds.reshape(-1, 1) == [0, 1]) * 1.0).T

    predicted = method.compute_scores(seeds, 2).reshape(2, -1) * sqrt_degrees

    assert np.allclose(predicted / predicted.max(), expected / expected.max(), atol=1e-4)


@pytest.mark.parametrize("method", ["mlrw", "slrw", "random-walker", "llgc", "graph-cut"])
def test_large_image_has_full_resolution_boundary(create_scene, method, monkeypatch):
    monkeypatch.setattr(seeded, "_MAX_FULL_SIZE_PIXELS", 20_000)
    monkeypatch.setattr(seeded, "_REDUCED_PIXELS", 9000)
    rgb, ground_truth = create_scene(4)
    cutter = create_cutter_with_strokes(rgb, method, 4, labels=(0, 1, 2))
    assert (cutter.mask != ground_truth).sum() < 200, "the boundaries are 1,240 pixels long"
    assert cutter.probabilities().shape == (3, *ground_truth.shape)


@pytest.mark.parametrize("quality", ["balanced", "best"])
def test_each_click_selects_one_object(create_scene, quality):
    rgb, ground_truth = create_scene(3)
    cutter = Cutter(rgb, quality=quality)
    cutter.add_click(120, 135)
    assert (cutter.mask == (ground_truth == 1)).mean() > 0.995
    cutter.add_click(315, 135, 2)
    cutter.add_click(10, 10, 0)
    assert (cutter.mask == ground_truth).mean() > 0.995


@pytest.mark.parametrize("quality", ["balanced", "best"])
def test_auto_segments_multicolored_object(quality):
    """The cup of coffee and its saucer are white, brown and red, on a brown table."""
    cutter = Cutter(data.coffee(), quality=quality)
    cutter.set_box((65, 8, 425, 388))
    foreground, background = (
        [(290, 30), (290, 150), (130, 270), (290, 370)],
        [(90, 30), (470, 40), (80, 385), (475, 385)],
    )
    assert [cutter.mask[y, x] for x, y in foreground + background] == [1] * 4 + [0] * 4


def test_classical_method_requires_two_labels(create_scene):
    cutter = Cutter(create_scene()[0], "mlrw")
    cutter.add_click(40, 45)
    with pytest.raises(InputError, match="only one label"):
        _ = cutter.mask


def test_classical_methods_do_not_import_onnx_runtime():
    script = f"""
import sys, numpy, coseg
for method in {METHODS[1:]}:
    coseg.cut(numpy.zeros((9, 9)), clicks=[(1, 1, 0), (7, 7, 1)], method=method, device="auto")
assert "onnxruntime" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_method_table_matches_public_names():
    assert CUT_METHODS.keys() == {*METHODS, "best"}
