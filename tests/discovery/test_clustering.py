import numpy as np
import pytest

from coseg.discovery.clustering import find_recurring_clusters
from coseg.features.deep import l2_normalize

LABELS = np.repeat([0, 1, 2], [5, 8, 1])
LARGE_CLUSTER, SMALL_CLUSTER = list(range(5, 13)), list(range(5))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, [LARGE_CLUSTER, SMALL_CLUSTER]),
        ({"cluster_count": 1}, [LARGE_CLUSTER]),
        ({"is_dominant": LABELS == 1}, [LARGE_CLUSTER, SMALL_CLUSTER]),
        ({"is_dominant": LABELS == 1, "image_count": 30}, [LARGE_CLUSTER]),
        ({"is_dominant": LABELS == 1, "border_ratios": np.ones(14)}, [LARGE_CLUSTER]),
        ({"image_indices": np.maximum(np.arange(14), 4)}, [LARGE_CLUSTER]),
    ],
    ids=["default", "requested count", "frequent secondary", "rare secondary", "background", "single image"],
)
def test_only_recurring_foreground_clusters_are_returned(arguments, expected):
    noise = np.random.default_rng(0).normal(0, 0.03, (14, 16))
    embeddings = l2_normalize(np.eye(16)[LABELS] + noise)
    defaults = {
        "cls_embeddings": embeddings,
        "image_indices": np.arange(14),
        "is_dominant": np.ones(14, bool),
        "border_ratios": np.zeros(14),
        "image_count": 14,
    }
    assert list(map(sorted, find_recurring_clusters(embeddings, **defaults | arguments))) == expected
