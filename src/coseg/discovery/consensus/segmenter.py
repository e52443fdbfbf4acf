"""Segmenting one image with a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coseg.core.segmentation import Segmentation
from coseg.core.types import FloatArray
from coseg.discovery.consensus.class_model import ClassModel
from coseg.discovery.consensus.classifier import CropPrediction, PatchClassifier
from coseg.discovery.consensus.confidence import compute_image_confidence, compute_instance_confidences
from coseg.discovery.consensus.crop_features import CropFeatures, deserialize_crops
from coseg.discovery.consensus.detail_crops import extract_detail_crops, is_large_image, merge_instance_maps
from coseg.discovery.consensus.instances import CropInstances
from coseg.discovery.consensus.salient_object import SalientObjectModel
from coseg.discovery.consensus.sam_voting import refine_with_sam
from coseg.discovery.method import Description
from coseg.features.deep import DeepFeatures
from coseg.io.images import Photo
from coseg.refinement.graph_cut import GraphCutRefiner
from coseg.regions.proposals.sam import SamSource

_NO_MODEL_CONFIDENCE = 0.5
_SALIENT_OBJECT_PRESENCE_LOGIT = 4
_DETAIL_SCORE_OFFSET = 0.1  # Finer patches have less boundary leakage for the graph cut to compensate.
_DENSE_SCENE_SIDE_FACTOR = 2
_DENSE_SCENE_PATCH_FACTOR = 2.5


@dataclass(frozen=True)
class ConsensusSegmenter:
    """The result of `Consensus.learn`, which implements the `Learned` protocol.

    Attributes:
        model: The group's classes; with `each=True`, the salient object model; or `None` if nothing recurs.
        backbone: Computes the features of detail crops.
        sam: Refines contours, if the quality preset uses it.
        max_crop_fraction: As in `QualityPreset`.
    """

    model: ClassModel | SalientObjectModel | None
    backbone: DeepFeatures
    sam: SamSource | None
    max_crop_fraction: float

    @property
    def class_count(self) -> int:
        return self.model.class_count if isinstance(self.model, ClassModel) else int(self.model is not None)

    @property
    def feature_weights(self) -> Mapping[str, float]:
        """The weights that distinguish instances of one cluster. Color counts only in color subclasses."""
        subclasses = self.model.color_subclasses.values() if isinstance(self.model, ClassModel) else ()
        color_weight = next((subclass.color_weight for subclass in subclasses), 0.0)
        return {"deep": 1 - color_weight, "colour": color_weight}

    def segment(self, photo: Photo, description: Description) -> Segmentation:
        """Segment `photo` at its full size, given the `description` that `Consensus.describe` returned."""
        full_image, *anomaly_crops = deserialize_crops(description)
        model = self.model.fit_image(full_image) if isinstance(self.model, SalientObjectModel) else self.model
        if model is None:
            return Segmentation.from_regions(
                np.zeros(photo.size[::-1], np.uint16), [], [], _NO_MODEL_CONFIDENCE
            )

        # Score the patches of the full image, then those of a detail crop around each small object.
        classifier = model.classifier
        if isinstance(self.model, SalientObjectModel):
            logits = np.full(1, _SALIENT_OBJECT_PRESENCE_LOGIT, np.float32)
            prediction, details = classifier.predict(full_image, logits), []
        else:
            prediction = model.predict(full_image)
            details = self._detect_tiny_objects(photo, classifier, prediction, anomaly_crops)
        boxes = [detail.crop.box for detail in details]
        crops = extract_detail_crops(
            photo, prediction.foreground, self.backbone, self.max_crop_fraction, boxes
        )
        details += [_predict_detail(classifier, crop, prediction.presence_logits) for crop in crops]

        # Refine the scores to instances. SAM is wasted on a full image whose objects all have detail crops.
        use_sam = full_image.erase_crops(prediction.foreground, [detail.crop for detail in details]).any()
        coarse, confidences = self._segment_crop(photo, model, full_image, prediction, bool(use_sam))
        if coarse.is_dense_scene:
            finer = _predict_detail(
                classifier, self._describe_dense_scene(photo, full_image), prediction.presence_logits
            )
            coarse, confidences = self._segment_crop(photo, model, full_image, finer, use_sam=False)
        class_ids, detail_instances = coarse.labels.tolist(), []
        for detail in details:
            instances, detail_confidences = self._segment_crop(photo, model, full_image, detail, use_sam=True)
            detail_instances.append(instances)
            class_ids += instances.labels.tolist()
            confidences += detail_confidences

        instance_map = merge_instance_maps(photo, coarse, detail_instances)
        presence_logit = max(result.presence_logits.max() for result in [prediction, *details])
        confidence = compute_image_confidence(prediction, presence_logit, instance_map)
        return Segmentation.from_regions(instance_map, class_ids, confidences, confidence)

    def _detect_tiny_objects(
        self,
        image: Photo,
        classifier: PatchClassifier,
        prediction: CropPrediction,
        anomaly_crops: Sequence[CropFeatures],
    ) -> list[CropPrediction]:
        """Return the predictions for the `anomaly_crops` in which a cluster is present.

        If a large image would otherwise be empty, a crop around its highest response is tested too.
        """
        details = [classifier.predict(crop) for crop in anomaly_crops]
        if is_large_image(image) and all(result.is_empty for result in [prediction, *details]):
            response = classifier.compute_responses(prediction.crop.features).max(axis=-1)
            crops = extract_detail_crops(image, response == response.max(), self.backbone)
            details = [classifier.predict(crop) for crop in crops]
        return [detail for detail in details if not detail.is_empty]

    def _describe_dense_scene(self, image: Photo, full_image: CropFeatures) -> CropFeatures:
        """Describe the full image with more patches, since it has too many objects for detail crops."""
        max_side = _DENSE_SCENE_SIDE_FACTOR * max(full_image.working_size)
        patch_count = int(_DENSE_SCENE_PATCH_FACTOR * self.backbone.patch_count)
        return CropFeatures.from_image(image, full_image.box, self.backbone, max_side, patch_count)

    def _segment_crop(
        self,
        image: Photo,
        model: ClassModel,
        full_image: CropFeatures,
        prediction: CropPrediction,
        use_sam: bool,
    ) -> tuple[CropInstances, list[float]]:
        """Return the instances of the prediction's crop, labeled with class ids, and their confidences."""
        crop = prediction.crop
        if prediction.is_empty:
            return CropInstances.split_label_map(crop, np.zeros(crop.rgb.shape[:2], np.uint8)), []
        # The graph cut has labels only for the present clusters; `cluster_labels` maps them back.
        present = np.flatnonzero(prediction.presence_logits > 0)
        scores, cluster_labels = prediction.scores[present], np.insert(present + 1, 0, 0).astype(np.uint8)
        refiner, use_color = GraphCutRefiner(crop.rgb), bool(model.color_subclasses)
        label_map = refiner.refine(scores, model.compute_foreground_logits(full_image, crop))
        instances = CropInstances.split_label_map(crop, cluster_labels[label_map], use_color)
        if self.sam and use_sam and not instances.is_dense_scene:
            label_map = refine_with_sam(image, instances, scores, refiner, self.sam)
            instances = CropInstances.split_label_map(crop, cluster_labels[label_map], use_color)
        class_ids = model.classify_instances(instances)
        confidences = compute_instance_confidences(instances, prediction)
        return instances.relabel_and_filter(class_ids), confidences[class_ids > 0].tolist()


def _predict_detail(
    classifier: PatchClassifier, crop: CropFeatures, presence_logits: FloatArray
) -> CropPrediction:
    prediction = classifier.predict(crop, presence_logits)
    return replace(prediction, scores=prediction.scores + _DETAIL_SCORE_OFFSET)
