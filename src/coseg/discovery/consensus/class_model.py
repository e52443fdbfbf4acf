"""Everything that is fitted to a group, and its serialized form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.consensus.candidates import find_salient_region
from coseg.discovery.consensus.classifier import CropPrediction, PatchClassifier
from coseg.discovery.consensus.color_subclasses import ColorSubclasses
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.instances import CropInstances
from coseg.discovery.consensus.static_background import BackgroundModel, matches_location_prior

_MIN_UNSEEN_VIEW_SALIENCY = 0.9
_UNSEEN_VIEW_LOGIT = 1

# These map field names to the keys in stored projects, which must not change.
_CLASSIFIER_KEYS = {
    "coefficients": "slopes",
    "intercepts": "offsets",
    "centroids": "centres",
    "support_vectors": "anchors",
    "dual_coefficients": "pulls",
}
_SUBCLASS_KEYS = {
    "histograms": "colours",
    "embeddings": "features",
    "thresholds": "bars",
    "class_ids": "class_ids",
    "color_weight": "colour_weight",
}


@dataclass(frozen=True, eq=False)
class ClassModel:
    """A classifier of clusters, and the mapping from its clusters to class ids.

    Attributes:
        class_ids: For each cluster, the class of its instances that match no color subclass. 0 is background.
        color_subclasses: By cluster index, for the clusters that color divides into classes.
        background: The static background, if the group has one.
        location_prior: Where the first cluster's object always is on that background, as on a turntable.
    """

    classifier: PatchClassifier
    class_ids: Array
    color_subclasses: Mapping[int, ColorSubclasses] = field(default_factory=dict)
    background: BackgroundModel | None = None
    location_prior: Mask | None = None

    @property
    def class_count(self) -> int:
        subclass_ids = [subclasses.class_ids for subclasses in self.color_subclasses.values()]
        return int(np.concatenate([self.class_ids, *subclass_ids]).max())

    def predict(self, full_image: CropFeatures) -> CropPrediction:
        """Score the patches of a full image, using the static background and the location prior."""
        if self.background is None or not self.background.matches_image(full_image):
            return self.classifier.predict(full_image)
        crop = self.background.suppress_static_saliency(full_image)
        prediction = self.classifier.predict(crop)
        scores, logits = prediction.scores, prediction.presence_logits
        # Whatever is salient at the prior's location is the first cluster's object from an unseen viewpoint.
        if (
            self.location_prior is not None
            and prediction.is_empty
            and crop.saliency.max() > _MIN_UNSEEN_VIEW_SALIENCY
        ):
            region = find_salient_region(crop)
            if matches_location_prior(region, self.location_prior):
                logits[0] = _UNSEEN_VIEW_LOGIT
                scores[0] = PatchClassifier.fit([[region]]).predict(crop, logits[:1]).scores[0]
        return CropPrediction(full_image, scores, logits)

    def compute_foreground_logits(self, full_image: CropFeatures, crop: CropFeatures) -> FloatArray | None:
        """Return the result of background subtraction for `crop`, or `None` without a static background."""
        if self.background is None or not self.background.matches_image(full_image):
            return None
        return self.background.compute_foreground_logits(full_image, crop)

    def classify_instances(self, instances: CropInstances) -> Array:
        """Return the class id of each instance, given instances whose labels are cluster indices plus 1."""
        cluster_indices = instances.labels - 1
        class_ids: Array = self.class_ids[cluster_indices]
        if self.color_subclasses:
            histograms, embeddings = instances.compute_descriptors()
            for index, subclasses in self.color_subclasses.items():
                rows = cluster_indices == index
                class_ids[rows] = subclasses.predict(
                    histograms[rows], embeddings[rows], self.class_ids[index]
                )
        return class_ids

    def to_arrays(self) -> dict[str, Array]:
        arrays = {
            "class_ids": self.class_ids,
            "kinds_with_kits": np.array(list(self.color_subclasses), np.int64),
        }
        arrays |= {
            f"classifier.{key}": getattr(self.classifier, name) for name, key in _CLASSIFIER_KEYS.items()
        }
        for index, subclasses in self.color_subclasses.items():
            for name, key in _SUBCLASS_KEYS.items():
                arrays[f"kits{index}.{key}"] = np.asarray(getattr(subclasses, name))
        if self.background:
            arrays |= {"plate": self.background.median_image, "clear": self.background.is_unoccluded}
        if self.location_prior is not None:
            arrays["place"] = self.location_prior
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> ClassModel:
        classifier = PatchClassifier(
            **{name: arrays[f"classifier.{key}"] for name, key in _CLASSIFIER_KEYS.items()}
        )
        subclasses = {}
        for index in arrays["kinds_with_kits"].tolist():
            values: dict[str, Any] = {
                name: arrays[f"kits{index}.{key}"] for name, key in _SUBCLASS_KEYS.items()
            }
            subclasses[index] = ColorSubclasses(color_weight=float(values.pop("color_weight")), **values)
        background = BackgroundModel(arrays["plate"], arrays["clear"]) if "plate" in arrays else None
        return cls(classifier, arrays["class_ids"], subclasses, background, arrays.get("place"))
