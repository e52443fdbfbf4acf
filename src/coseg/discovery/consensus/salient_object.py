"""The model for `each=True`: the main object of every image, adjusted by corrections of other images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.consensus.annotation import CropAnnotation
from coseg.discovery.consensus.candidates import NO_IMAGE_INDEX, CandidateRegion, find_salient_region
from coseg.discovery.consensus.class_model import ClassModel
from coseg.discovery.consensus.classifier import PatchClassifier
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.features.deep import l2_normalize

_MIN_SIMILARITY = 0.6


@dataclass(frozen=True, eq=False)
class SalientObjectModel:
    """A nearest-neighbor correction of saliency. The arrays have a row per labeled patch cluster.

    Images of different objects still share errors, such as an included stand or a missed strap. So a
    corrected patch cluster transfers its label to similar ones in other images. An uncorrected one only
    limits that transfer, because the main object of one image may be clutter in another.

    Attributes:
        embeddings: The L2-normalized features.
        is_foreground: The user's label.
        is_corrected: Whether that label differs from the prediction.
    """

    embeddings: FloatArray
    is_foreground: Mask
    is_corrected: Mask

    @classmethod
    def fit(cls, annotations: Sequence[CropAnnotation]) -> SalientObjectModel:
        embeddings, is_foreground, is_corrected = [], [], []
        for annotation in annotations:
            labels, is_labeled = annotation.patch_cluster_labels, annotation.patch_cluster_labels != UNLABELED
            predicted = find_salient_region(annotation.crop).patch_clusters
            embeddings += list(l2_normalize(annotation.crop.patch_cluster_features)[is_labeled])
            is_foreground += list((labels != 0)[is_labeled])
            is_corrected += list(((labels != 0) != predicted)[is_labeled])
        return cls(
            np.array(embeddings, np.float32), np.array(is_foreground, bool), np.array(is_corrected, bool)
        )

    def fit_image(self, crop: CropFeatures) -> ClassModel | None:
        """Return a one-class model of the main object of `crop`, or `None` if all saliency is rejected."""
        is_rejected = self._match_corrections(crop, ~self.is_foreground)
        foreground = self._match_corrections(crop, self.is_foreground)
        if (crop.is_salient & ~is_rejected).any():
            remainder = crop
            if (crop.is_salient & is_rejected).any():
                remainder = replace(crop, saliency=crop.saliency * ~is_rejected[crop.patch_cluster_map])
            foreground |= find_salient_region(remainder).patch_clusters & ~is_rejected
        if not foreground.any():
            return None
        classifier = PatchClassifier.fit([[CandidateRegion(NO_IMAGE_INDEX, crop, foreground)]])
        return ClassModel(classifier, class_ids=np.ones(1, np.intp))

    def to_arrays(self) -> dict[str, Array]:
        """Return the fields under the keys of stored projects, which must not change."""
        return {"looks": self.embeddings, "wanted": self.is_foreground, "overturned": self.is_corrected}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> SalientObjectModel:
        return cls(arrays["looks"], arrays["wanted"], arrays["overturned"])

    def _match_corrections(self, crop: CropFeatures, rows: Mask) -> Mask:
        """Select the patch clusters that are nearer to a correction among `rows` than to any other row."""
        corrections = rows & self.is_corrected
        if not corrections.any():
            return np.zeros(len(crop.patch_cluster_features), bool)
        similarity = l2_normalize(crop.patch_cluster_features) @ self.embeddings.T
        threshold = similarity[:, ~rows].max(axis=1, initial=_MIN_SIMILARITY)
        return np.asarray(similarity[:, corrections].max(axis=1) > threshold)
