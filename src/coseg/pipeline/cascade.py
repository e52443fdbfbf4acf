"""A group's sequence of fitted models, and their combined predictions."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from coseg.core.constants import MAX_CLASSES
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import remap_instance_classes
from coseg.pipeline.class_ids import ClassIdMapper
from coseg.pipeline.class_matching import InstancesByImage
from coseg.pipeline.indexing import ImageRecord
from coseg.pipeline.method_runner import FittedModel, MethodRunner, StoredPrediction
from coseg.storage.group_state import CascadeStage

_MIN_REFERENCES_PER_CLASS = 3
_MAX_REFERENCES_PER_CLASS = 8
_SAMPLE_IMAGES_PER_REFERENCE = 4


class ModelCascade:
    """Each image gets the prediction of the first stage that finds an instance in it.

    Attributes:
        scribbles: Labels that override the predictions, by content hash.
        predictions: By content hash, each with the map from its class ids to the project's.
    """

    def __init__(
        self, runner: MethodRunner, mapper: ClassIdMapper, scribbles: Mapping[str, RunLengthMap] | None = None
    ) -> None:
        self.runner, self.mapper, self.scribbles = runner, mapper, dict(scribbles or {})
        self.stages: list[CascadeStage] = []
        self.predictions: dict[str, tuple[StoredPrediction, Mapping[int, int]]] = {}

    def run_stage(
        self, model: FittedModel, class_ids: Mapping[int, int], images: Sequence[ImageRecord]
    ) -> CascadeStage:
        """Segment `images` with `model`. A class that `class_ids` does not map gets a provisional id."""
        stage = CascadeStage(model.key, model.sample_hashes, dict(class_ids))
        predictions = self.runner.segment_images(model, images, self.scribbles, write_early=not self.stages)
        self.stages.append(stage)
        self.mapper.used_ids.update(class_ids.values())
        for content_hash, prediction in predictions.items():
            for instance in prediction.instances:
                if instance.class_id not in stage.class_ids:
                    stage.class_ids[instance.class_id] = self.mapper.create_provisional_id()
            if content_hash not in self.predictions or remap_instance_classes(
                prediction.instances, stage.class_ids
            ):
                self.predictions[content_hash] = prediction, stage.class_ids
        return stage

    def get_instances(self) -> InstancesByImage:
        """Return the predicted instances with project or provisional class ids."""
        return {
            key: remap_instance_classes(prediction.instances, class_ids)
            for key, (prediction, class_ids) in self.predictions.items()
        }

    def select_empty_images(self, images: Sequence[ImageRecord]) -> list[ImageRecord]:
        """Return the readable ones of `images` in which no stage has found an instance."""
        instances = self.get_instances()
        return [
            image for image in self.runner.filter_readable(images) if not instances.get(image.content_hash)
        ]

    def assign_class_ids(
        self, matches: Mapping[int, int] | None = None, retired_ids: Collection[int] = ()
    ) -> None:
        """Give every provisional class a project id; see `ClassIdMapper.assign_ids`."""
        self.replace_provisional_ids(self.mapper.assign_ids(self.get_instances(), matches or {}, retired_ids))

    def replace_provisional_ids(self, project_ids: Mapping[int, int]) -> None:
        """A provisional class that `project_ids` does not map is discarded."""
        for stage in self.stages:
            for model_id, class_id in stage.class_ids.items():
                if class_id > MAX_CLASSES:
                    stage.class_ids[model_id] = project_ids.get(class_id, 0)

    def save_remapped_prediction(self, content_hash: str) -> int:
        """Return the id of a stored copy of an image's prediction that has the project's class ids."""
        (segmentation_id, instances), class_ids = self.predictions[content_hash]
        if remap_instance_classes(instances, class_ids) == instances:
            return segmentation_id
        return self.runner.database.segmentations.add_remapped(segmentation_id, class_ids)


def select_reference_images(instances: InstancesByImage, sample_size: int) -> list[str]:
    """Return the hashes of the most confident images of each class, for up to a quarter of a sample."""
    confidences: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for content_hash, items in instances.items():
        for instance in sorted(items, key=lambda instance: instance.confidence):
            confidences[instance.class_id][content_hash] = instance.confidence
    max_count = sample_size // _SAMPLE_IMAGES_PER_REFERENCE
    count_per_class = min(
        _MAX_REFERENCES_PER_CLASS, max(_MIN_REFERENCES_PER_CLASS, max_count // max(1, len(confidences)))
    )
    selected = (
        sorted(scores, key=lambda key: (-scores[key], key))[:count_per_class]
        for _, scores in sorted(confidences.items())
    )
    return list(dict.fromkeys(itertools.chain.from_iterable(selected)))[:max_count]
