"""Converting scores over the atoms of an image into its `Segmentation`."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from coseg.core.segmentation import Segmentation
from coseg.core.types import Array
from coseg.discovery.method import Description
from coseg.io.images import Photo
from coseg.refinement.graph_cut import refine_labels
from coseg.refinement.instances import split_instances
from coseg.refinement.upsampling import upsample_labels

_BLUR_SIGMA = 2
# `refine_labels` shrinks scores, expecting them to leak past contours. Atom scores do not, so amplify them.
_SCORE_GAIN = 3
_SCORE_BIAS = 0.3


class AtomScores(NamedTuple):
    """One or more instances of a class: for each atom, a score from -1 to 1 and a confidence from 0 to 1."""

    class_id: int
    scores: Array
    confidences: Array


def render_segmentation(
    image: Photo, description: Description, layers: Sequence[AtomScores], empty_confidence: float
) -> Segmentation:
    """Refine `layers` to pixels and, if `description` has deep features, split each into instances.

    The image's confidence is the area-weighted mean of its instances', or `empty_confidence` without any.
    """
    atoms = description["atoms"]
    labels = np.zeros(atoms.shape, np.uint8)
    if layers:
        scores = [
            cv2.GaussianBlur(layer.scores.astype(np.float32)[atoms], (0, 0), _BLUR_SIGMA) for layer in layers
        ]
        rgb = image.pixels((atoms.shape[1], atoms.shape[0]))
        labels = refine_labels(rgb, np.clip(_SCORE_GAIN * np.stack(scores) + _SCORE_BIAS, -1, 1))
    instance_map = np.zeros(atoms.shape, np.uint16)
    class_ids, confidences, areas = [], [], []
    for label, layer in enumerate(layers, 1):
        instance_ids: Array = labels == label
        if "binding" in description:
            instance_ids = split_instances(instance_ids, description["patches"], description["binding"])
        for instance_id in np.unique(instance_ids[instance_ids > 0]):
            mask = instance_ids == instance_id
            class_ids.append(layer.class_id)
            confidences.append(float(layer.confidences[atoms[mask]].mean()))
            areas.append(mask.sum())
            instance_map[mask] = len(class_ids)
    confidence = float(np.average(confidences, weights=areas)) if areas else empty_confidence
    return Segmentation.from_regions(upsample_labels(instance_map, image), class_ids, confidences, confidence)
