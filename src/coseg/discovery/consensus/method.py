"""`Consensus`: the implementation of the `Method` and `Teachable` protocols."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coseg.core.box import Box
from coseg.core.constants import Device
from coseg.core.types import Array
from coseg.discovery.consensus.annotation import annotate_crops
from coseg.discovery.consensus.class_model import ClassModel
from coseg.discovery.consensus.config import ConsensusConfig
from coseg.discovery.consensus.crop_features import CropFeatures, deserialize_crops, serialize_crops
from coseg.discovery.consensus.detail_crops import (
    extract_detail_crops,
    find_anomalous_patches,
    is_large_image,
)
from coseg.discovery.consensus.quality import QUALITY_PRESETS
from coseg.discovery.consensus.salient_object import SalientObjectModel
from coseg.discovery.consensus.segmenter import ConsensusSegmenter
from coseg.discovery.consensus.supervised import fit_to_annotations
from coseg.discovery.consensus.unsupervised import discover_classes
from coseg.discovery.method import Description, Example, Learned
from coseg.features.deep import DeepFeatures
from coseg.features.palette import Palette
from coseg.io.images import Photo
from coseg.networks.preparation import prepare_networks
from coseg.regions.proposals.sam import SamSource

_SAMPLE_SIZE = 160
_DESCRIPTION_VERSION = 4


class Consensus:
    """Discovers the object classes that recur in a group of images, and segments every instance of them.

    DINOv2's attention suggests an object in each image. Prototype matching across the group corrects those
    regions, they are clustered, and one ridge regression scores every patch for every cluster. A graph cut
    on color refines the scores to pixels, and attention splits the result into instances.

    Args:
        device: Where the networks run.
        options: The fields of `ConsensusConfig`.

    Raises:
        OptionError: An option is invalid, or `device` is not available.
    """

    def __init__(self, *, device: Device = "cpu", **options: Any) -> None:
        config = ConsensusConfig(**options)
        self._preset = QUALITY_PRESETS[config.quality]
        self._backbone = DeepFeatures(config.model, self._preset.patch_count, device=device)
        self._sam = SamSource(config.sam_model, device=device) if self._preset.uses_sam else None
        self._class_count, self._each = config.classes, config.each
        self._is_numba_loaded = False
        self.sample_size = 1 if config.each else _SAMPLE_SIZE

    @property
    def cache_key(self) -> str:
        name = "subject" if self._each else "consensus"
        return f"{name}-{_DESCRIPTION_VERSION}-{self._preset.max_side}-{self._backbone.cache_key}"

    def prepare_networks(self) -> None:
        prepare_networks(self._backbone, self._sam)

    def describe(self, photo: Photo) -> Description:
        """Return the features of the full image and, if it is large, of crops around its smallest objects."""
        if not self._is_numba_loaded:
            # Numba is slow to load. One thread loads it now, while the others run the backbone.
            self._is_numba_loaded = True
            Palette.from_image(np.zeros((1, 1, 3), np.uint8))
        crops = [
            CropFeatures.from_image(photo, Box.from_size(photo.size), self._backbone, self._preset.max_side)
        ]
        if not self._each and is_large_image(photo):
            # An object that is one or two patches wide cannot be compared until it has a crop of its own.
            crops += extract_detail_crops(photo, find_anomalous_patches(crops[0]), self._backbone)
        return serialize_crops(crops)

    def learn(self, sample: Sequence[Description]) -> Learned:
        """Return a segmenter for the classes that recur in `sample`, a list of results of `describe`."""
        if self._each:
            return self._create_segmenter(SalientObjectModel.fit([]))
        images = [deserialize_crops(description) for description in sample]
        model, _ = discover_classes(images, self._class_count, self._backbone)
        return self._create_segmenter(model)

    def learn_from(
        self, sample: Sequence[Description], examples: Sequence[Example], others_from: int | None = None
    ) -> Learned:
        """Return a segmenter for the classes of `examples`; see `Teachable.learn_from`."""
        annotations = [annotation for example in examples for annotation in annotate_crops(example)]
        if self._each:
            return self._create_segmenter(SalientObjectModel.fit(annotations))
        images = [deserialize_crops(description) for description in sample]
        discovered, clusters = (
            discover_classes(images, self._class_count, self._backbone) if len(images) > 1 else (None, [])
        )
        crops = [crop for image_crops in images for crop in image_crops]
        return self._create_segmenter(
            fit_to_annotations(crops, annotations, discovered, clusters, others_from)
        )

    def save(self, learned: Learned) -> Mapping[str, Array]:
        """Return the fitted arrays of a result of `learn` or `learn_from`, for `restore`."""
        assert isinstance(learned, ConsensusSegmenter)
        arrays = learned.model.to_arrays() if learned.model else {}
        return {"each": np.array(isinstance(learned.model, SalientObjectModel)), **arrays}

    def restore(self, saved: Mapping[str, Array]) -> Learned:
        """Return the segmenter whose arrays `save` returned."""
        if saved["each"]:
            return self._create_segmenter(SalientObjectModel.from_arrays(saved))
        return self._create_segmenter(ClassModel.from_arrays(saved) if "class_ids" in saved else None)

    def _create_segmenter(self, model: ClassModel | SalientObjectModel | None) -> ConsensusSegmenter:
        return ConsensusSegmenter(model, self._backbone, self._sam, self._preset.max_crop_fraction)
