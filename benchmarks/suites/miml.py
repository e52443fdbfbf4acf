"""Ablations of `miml`: the ensemble against each learner, and SPAP against other clusterings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.harness.context import Context
from benchmarks.harness.proposal_methods import (
    MIXED_COLUMNS,
    ImageEvaluation,
    average_iou_and_error,
    describe_group,
    evaluate_image,
    fit_method,
    summarize_mixed_groups,
)
from benchmarks.harness.tables import Column, Row, define_table
from coseg.core.types import Array, FloatArray
from coseg.discovery.miml import Miml
from coseg.discovery.miml.learners import LEARNERS
from coseg.features.deep import DeepFeatures
from coseg.regions.proposals.deep import DeepSource
from coseg.solvers.kmeans import compute_squared_distances, find_nearest_centers, fit_kmeans
from coseg.solvers.spap import cluster_by_affinity

SINGLE_CLASS = define_table(
    "One class per group",
    "Class 1, with deep proposals and `--classes auto`.",
    "Variant",
    Column("iCoseg IoU", "score"),
    Column("iCoseg error", "%"),
    Column("MSRC IoU", "score"),
)
MULTI_CLASS = define_table(
    "Several classes per group",
    "The same options, on `mixed`.",
    "Variant",
    *MIXED_COLUMNS,
    Column("IoU on `riders`", "score", 2),
)


def _cluster_by_kmeans(embeddings: FloatArray) -> Array:
    """k is twice the maximum class count of any group, because similar clusters are merged afterwards."""
    return find_nearest_centers(embeddings, fit_kmeans(embeddings, 8))


def _cluster_by_plain_affinity(embeddings: FloatArray) -> Array:
    similarity = -compute_squared_distances(embeddings, embeddings)
    return cluster_by_affinity(similarity, min(float(np.median(similarity)), -1e-3))


_VARIANTS: dict[str, dict[str, Any]] = {
    "The ensemble, with SPAP": {},
    **{f"`{name}` alone": {"learners": [learner]} for name, learner in LEARNERS.items()},
    "k-means (k = 8) instead of SPAP": {"clustering": _cluster_by_kmeans},
    "Plain affinity propagation instead of SPAP": {"clustering": _cluster_by_plain_affinity},
}


def run_benchmark(context: Context) -> Iterator[Row]:
    source, backbone = DeepSource(), DeepFeatures()
    results: dict[tuple[str, str], dict[str, list[ImageEvaluation]]] = defaultdict(dict)
    for dataset in ("mixed", "icoseg", "msrc"):
        for group in context.list_groups(dataset):
            images = describe_group(Miml(source, backbone), group)
            for variant, options in _VARIANTS.items():
                model = fit_method(Miml(source, backbone, **options), [image.description for image in images])
                results[variant, dataset][group.name] = [
                    evaluate_image(model.segment(image, description), ground_truth)
                    for image, description, ground_truth in images
                ]
    for variant in _VARIANTS:
        msrc_iou, _ = average_iou_and_error(results[variant, "msrc"].values())
        yield SINGLE_CLASS.create_row(
            variant, *average_iou_and_error(results[variant, "icoseg"].values()), msrc_iou
        )
        groups = results[variant, "mixed"]
        riders_iou = summarize_mixed_groups([groups["riders"]])[0] if "riders" in groups else None
        yield MULTI_CLASS.create_row(variant, *summarize_mixed_groups(list(groups.values())), riders_iou)
