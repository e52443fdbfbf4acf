"""The labels that a user has given to images: examples, scribbles and corrections."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from coseg.core.constants import UNLABELED
from coseg.core.digest import compute_digest
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Segmentation
from coseg.pipeline.indexing import ImageRecord
from coseg.storage.database import Database


class LabeledImage(NamedTuple):
    """An image with the user's class id for each pixel. Scribbles have no `segmentation`."""

    image: ImageRecord
    labels: RunLengthMap
    segmentation: Segmentation | None

    @property
    def class_ids(self) -> set[int]:
        return set(self.labels.list_ids()) - {0, UNLABELED}


@dataclass
class ExampleSet:
    """Everything that was read from the `examples` and `scribbles` options."""

    labeled_images: list[LabeledImage] = field(default_factory=list)
    class_names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def compute_label_digest(labeled_images: Sequence[LabeledImage]) -> str:
    return compute_digest(
        sorted(
            (image.content_hash, labels.compute_digest(), segmentation and segmentation.revision)
            for image, labels, segmentation in labeled_images
        )
    )


def collect_scribbles(labeled_images: Iterable[LabeledImage]) -> dict[str, RunLengthMap]:
    return {image.content_hash: labels for image, labels, segmentation in labeled_images if not segmentation}


def read_stored_labels(
    database: Database, group: str, images: Iterable[ImageRecord], *, with_examples: bool = True
) -> list[LabeledImage]:
    """Return the labels that `group` has for `images`: edits, latest first, then accepted, then examples."""
    unlabeled = {image.content_hash: image for image in images}
    labeled_images = []
    for correction in sorted(database.corrections.read_rows(group), key=lambda row: not row.is_edited):
        if image := unlabeled.pop(correction.content_hash, None):
            segmentation = database.segmentations.load(correction.segmentation_id)
            labeled_images.append(LabeledImage(image, segmentation.class_runs(), segmentation))
    for example in database.examples.read_rows(group) if with_examples else ():
        if image := unlabeled.pop(example.content_hash, None):
            mask = database.segmentations.load(example.segmentation_id) if example.segmentation_id else None
            labeled_images.append(LabeledImage(image, example.labels, mask))
    return labeled_images
