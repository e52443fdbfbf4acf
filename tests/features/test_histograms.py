import numpy as np

from coseg.features.histograms import compute_histogram_intersections, compute_region_histograms
from coseg.features.visual_words import VisualVocabulary, compute_gradient_cells


def test_intersection_sums_bin_minima():
    first = np.array([[1, 0, 0], [0.5, 0.25, 0.25]])
    assert compute_histogram_intersections(first, np.array([[0, 0.5, 0.5], [1, 0, 0]])).tolist() == [
        [0, 1],
        [0.5, 0.5],
    ]


def test_region_histograms_count_pixels():
    assert compute_region_histograms(np.array([[0, 0, 1]]), 2, np.array([[2, 2, 0]]), 3).tolist() == [
        [0, 0, 2],
        [1, 0, 0],
    ]


def test_visual_words_depend_on_texture_and_not_color():
    stripes = np.tile(np.arange(96) // 4 % 2, (96, 1))[..., None]
    images = [np.uint8(stripes * [200, 60, 0]), np.uint8(stripes * [0, 130, 170])]
    images.append(np.ascontiguousarray(images[0].swapaxes(0, 1)))
    cells = [compute_gradient_cells(image) for image in images]
    vocabulary = VisualVocabulary(cells[::2])
    histograms = (
        np.vstack(
            [vocabulary.compute_histograms(image_cells, np.zeros((96, 96), int), 1) for image_cells in cells]
        )
        / 96**2
    )
    assert compute_histogram_intersections(histograms[:1], histograms[1:]).round(1).tolist() == [[1, 0]]
