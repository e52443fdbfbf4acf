"""How the masks of a group were produced."""

import json
from dataclasses import dataclass, field
from typing import Any

from coseg.storage.connection import detect_corruption

_JSON_KEYS = {
    "config_fingerprint": "recipe",
    "feature_weights": "feature_weights",
    "fitted_image_count": "learnt_on",
    "added_image_count": "drift",
    "is_single_image": "is_lone",
    "has_fixed_classes": "is_told",
    "is_corrected": "is_corrected",
    "corrections_digest": "corrections",
    "stale_hashes": "stale_hashes",
}


@dataclass(frozen=True)
class CascadeStage:
    """One fitted model of a group. An image passes through the stages until one finds an instance in it.

    Attributes:
        model_key: The key of the model in the database.
        sample_hashes: The images that it was fitted to, for a method that cannot save its models.
        class_ids: Maps the method's class ids to the project's. 0 discards a class.
    """

    model_key: str
    sample_hashes: list[str]
    class_ids: dict[int, int]


@dataclass(frozen=True)
class GroupState:
    """The fitted models of a group, and the facts that decide whether a later run can keep using them.

    Attributes:
        config_fingerprint: A digest of the version, the options and the examples.
        fitted_image_count: The number of distinct images at the time of the fit.
        added_image_count: The number of images added since.
        is_single_image: The group had one image, so its main object was segmented.
        has_fixed_classes: The user has defined the classes, so no others are discovered.
        is_corrected: The user did so by an apply, merge or delete, which a run with other options respects.
        corrections_digest: A digest of the corrections that the models were fitted to.
        stale_hashes: Images whose results predate an apply or come from an undone step. A run segments
            them again.
    """

    config_fingerprint: str
    stages: list[CascadeStage]
    feature_weights: dict[str, float]
    fitted_image_count: int
    added_image_count: int = 0
    is_single_image: bool = False
    has_fixed_classes: bool = False
    is_corrected: bool = False
    corrections_digest: str = ""
    stale_hashes: list[str] = field(default_factory=list)

    @property
    def class_ids(self) -> set[int]:
        """The project class ids that its stages can produce."""
        return {class_id for stage in self.stages for class_id in stage.class_ids.values()}

    def to_json(self) -> str:
        stages = [
            {"lesson": stage.model_key, "sample": stage.sample_hashes, "ids": stage.class_ids}
            for stage in self.stages
        ]
        return json.dumps({"looks": stages} | {key: getattr(self, name) for name, key in _JSON_KEYS.items()})

    @classmethod
    def from_json(cls, text: str) -> GroupState:
        with detect_corruption("a group"):
            stored: dict[str, Any] = json.loads(text)
            stages = [
                CascadeStage(
                    stage["lesson"], stage["sample"], {int(key): value for key, value in stage["ids"].items()}
                )
                for stage in stored["looks"]
            ]
            return cls(
                stages=stages, **{name: stored[key] for name, key in _JSON_KEYS.items() if key in stored}
            )
