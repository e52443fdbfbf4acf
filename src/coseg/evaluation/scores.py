"""The result types of `coseg.score`. `j` is the Jaccard index, or IoU; `found` means predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class PhotoScore:
    """The foreground IoU (`j`) and the pixel error rate (`error`) of one image."""

    name: str
    j: float
    error: float


@dataclass(frozen=True)
class ClassScore:
    """A true class, the predicted class that is matched to it, if any, and their IoU."""

    true_id: int
    found_id: int | None
    iou: float


@dataclass(frozen=True)
class InstanceCounts:
    """The numbers of true instances, of predicted instances, and of matched pairs."""

    true: int
    found: int
    matched: int

    @classmethod
    def from_sum(cls, counts: Sequence[InstanceCounts]) -> InstanceCounts:
        return cls(
            true=sum(count.true for count in counts),
            found=sum(count.found for count in counts),
            matched=sum(count.matched for count in counts),
        )

    @property
    def recall(self) -> float:
        return self.matched / self.true if self.true else 1.0

    @property
    def precision(self) -> float:
        return self.matched / self.found if self.found else float(not self.true)


@dataclass(frozen=True)
class GroupScore:
    """The scores of the images in one directory.

    Attributes:
        name: The relative path of the directory.
        j: The mean foreground IoU of the images.
        error: The mean pixel error rate of the images.
        mean_iou: The mean IoU of `classes`; `None` if there are none, or if instances are scored.
        found_ids: The predicted class ids.
        scored_ids: The predicted class ids that `j` and `error` treat as foreground.
        classes: The match of each true class, over the pooled pixels of the images.
        strays: The number of negative images, which have no true foreground.
        empty_strays: The number of negative images with under 1% predicted foreground.
        instances: The total counts, if instances are scored.
        photos: The scores of each image.
    """

    name: str
    j: float
    error: float
    mean_iou: float | None
    found_ids: tuple[int, ...]
    scored_ids: tuple[int, ...]
    classes: tuple[ClassScore, ...]
    strays: int
    empty_strays: int
    instances: InstanceCounts | None
    photos: tuple[PhotoScore, ...]


@dataclass(frozen=True)
class Scores:
    """The result of `coseg.score`. All groups have equal weight in `j`, `error` and `mean_iou`.

    Attributes:
        groups: The scores of each directory, sorted by name.
        missing: The names of the ground-truth masks without a prediction, which is then taken as empty.
        unscored: The names of the predicted masks without ground truth.
    """

    groups: tuple[GroupScore, ...]
    missing: tuple[str, ...]
    unscored: tuple[str, ...]

    @property
    def j(self) -> float:
        return fmean(group.j for group in self.groups)

    @property
    def error(self) -> float:
        return fmean(group.error for group in self.groups)

    @property
    def mean_iou(self) -> float | None:
        mean_ious = [group.mean_iou for group in self.groups if group.mean_iou is not None]
        return fmean(mean_ious) if mean_ious else None

    @property
    def instances(self) -> InstanceCounts | None:
        counts = [group.instances for group in self.groups if group.instances]
        return InstanceCounts.from_sum(counts) if counts else None

    def as_dict(self) -> dict[str, Any]:
        """Return the document that `coseg score --json` prints."""
        overall = {"j": self.j, "error": self.error, "mean_iou": self.mean_iou}
        if instances := self.instances:
            overall |= {"recall": instances.recall, "precision": instances.precision}
        groups = tuple(map(_serialize_group, self.groups))
        return overall | {"groups": groups, "missing": self.missing, "unscored": self.unscored}


def _serialize_group(group: GroupScore) -> dict[str, Any]:
    counts = group.instances
    return {
        "name": group.name,
        "j": group.j,
        "error": group.error,
        "mean_iou": group.mean_iou,
        "found_ids": group.found_ids,
        "scored_ids": group.scored_ids,
        "classes": tuple(
            {"true_id": match.true_id, "found_id": match.found_id, "iou": match.iou}
            for match in group.classes
        ),
        "strays": group.strays,
        "empty_strays": group.empty_strays,
        "instances": counts and {"true": counts.true, "found": counts.found, "matched": counts.matched},
        "photos": tuple({"name": image.name, "j": image.j, "error": image.error} for image in group.photos),
    }
