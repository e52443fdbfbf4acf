"""The result of every task for one image."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from coseg.core.box import Box
from coseg.core.rle import RunLengthMap
from coseg.core.types import Array, LabelMap

DEPTH_CUE_KEY = "depth_cue"
_REVISION_BYTES = 6
"""48 bits fit into a JavaScript number."""


@dataclass(frozen=True)
class Instance:
    """One object in one image. The field names are the keys in `--json`.

    Attributes:
        id: Its value in the instance map, from 1.
        class_id: Its value in the mask, from 1.
        box: Its bounding box.
        area: Its pixel count.
        confidence: From 0 to 1.
    """

    id: int
    class_id: int
    box: Box
    area: int
    confidence: float


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A class id and an instance id for each pixel of an image, after EXIF orientation.

    Attributes:
        runs: The instance map, run-length encoded. Decoding allocates a full-size array.
        instances: One entry for each nonzero id in `runs`.
        confidence: From 0 to 1. It ranks images by the probability that their masks are correct.
        attachments: Task-specific data by name.
    """

    runs: RunLengthMap = field(repr=False)
    instances: tuple[Instance, ...]
    confidence: float
    attachments: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def from_regions(
        cls, regions: Array, class_ids: Sequence[int], confidences: Sequence[float], confidence: float
    ) -> Segmentation:
        """Build a segmentation from a map of regions.

        Args:
            regions: Integer region ids of shape (height, width), with 0 on the background.
            class_ids: `class_ids[i]` is the class of region `i + 1`.
            confidences: `confidences[i]` is the confidence of region `i + 1`.
            confidence: The confidence of the whole image.

        Returns:
            One instance for each region that has pixels, numbered by class id and then by decreasing area.
        """
        runs = RunLengthMap.from_array(regions)
        instances = [
            Instance(region_id, int(class_ids[region_id - 1]), box, area, float(confidences[region_id - 1]))
            for region_id, box, area in runs.measure_regions()
        ]
        instances.sort(key=lambda instance: (instance.class_id, -instance.area))
        new_ids = {instance.id: new_id for new_id, instance in enumerate(instances, 1)}
        renumbered = tuple(replace(instance, id=new_ids[instance.id]) for instance in instances)
        return cls(runs.remap(new_ids), renumbered, float(confidence))

    @classmethod
    def given(cls, runs: RunLengthMap, classes: Mapping[int, int]) -> Segmentation:
        """Build a segmentation from a user's annotation.

        Args:
            runs: The instance map, whose ids are preserved.
            classes: The class id of each nonzero id in `runs`.

        Returns:
            A segmentation in which every confidence is 1.
        """
        instances = tuple(
            Instance(instance_id, classes[instance_id], box, area, confidence=1.0)
            for instance_id, box, area in runs.measure_regions()
        )
        return cls(runs, instances, confidence=1.0)

    @cached_property
    def mask(self) -> LabelMap:
        """Class ids as uint8 of shape (height, width), with 0 on the background."""
        return self.class_runs().decode()

    @cached_property
    def instance_map(self) -> Array:
        """Instance ids as uint16 of shape (height, width), with 0 on the background."""
        return replace(self.runs, values=self.runs.values.astype(np.uint16)).decode()

    @property
    def classes(self) -> dict[int, int]:
        """The class id of each instance id."""
        return {instance.id: instance.class_id for instance in self.instances}

    @property
    def revision(self) -> int:
        """A hash of `mask` and `instance_map`."""
        content = ascii((self.runs.compute_digest(), sorted(self.classes.items()))).encode()
        return int.from_bytes(hashlib.sha256(content).digest()[:_REVISION_BYTES])

    @property
    def depth_cue(self) -> bytes:
        """The attachment of this name, or empty bytes if there is none."""
        return self.attachments.get(DEPTH_CUE_KEY, b"")

    def class_runs(self) -> RunLengthMap:
        """Return `mask`, run-length encoded."""
        return self.runs.remap(self.classes)

    def with_classes(self, new_ids: Mapping[int, int]) -> Segmentation:
        """Replace class ids.

        Args:
            new_ids: The new id of each class that changes. Instances of a class that maps to 0 are erased.

        Returns:
            A copy with the same instance ids and attachments.
        """
        instances = remap_instance_classes(self.instances, new_ids)
        erased_ids = self.classes.keys() - {instance.id for instance in instances}
        return replace(self, runs=self.runs.remap(dict.fromkeys(erased_ids, 0)), instances=instances)


def remap_instance_classes(
    instances: tuple[Instance, ...], new_ids: Mapping[int, int]
) -> tuple[Instance, ...]:
    """Replace the class ids in `new_ids`, and drop the instances whose class id becomes 0."""
    return tuple(
        instance if class_id == instance.class_id else replace(instance, class_id=class_id)
        for instance in instances
        if (class_id := new_ids.get(instance.class_id, instance.class_id))
    )
