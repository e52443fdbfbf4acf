"""The adapter that lets `coseg.run` use a scene model."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from coseg.core.constants import Device
from coseg.core.segmentation import Segmentation
from coseg.core.types import Array
from coseg.io.images import Photo, fit_size
from coseg.networks.preparation import prepare_networks
from coseg.refinement.upsampling import upsample_labels
from coseg.scenes.evidence import Evidence
from coseg.scenes.features import SceneFeatureExtractor, SceneFeatures
from coseg.scenes.model import SceneModel
from coseg.scenes.parsing import ParseConfig, ParseState, parse_superpixels
from coseg.scenes.superpixels import WORKING_SIDE, Superpixels

_MIN_REGION_AREA = 0.0006
"""As a fraction of the image. A smaller region takes the class that borders it most."""


class SceneParser:
    """Implements the `Method`, `Preset` and `Learned` protocols."""

    name = "coseg scene"
    sample_size = 0

    def __init__(
        self, model: SceneModel, config: ParseConfig, sources: Sequence[str] = (), device: Device = "cpu"
    ) -> None:
        self._model, self._config, self.sources = model, config, sources
        self.grammar = "" if "grammar" in config.disabled_steps else model.grammar.text
        self._extractor = SceneFeatureExtractor(model.network, device) if model.head else None
        self.class_count = len(model.names)
        self.class_names = dict(enumerate(model.names, 1))
        self.cache_key = self._extractor.cache_key if self._extractor else "scene"

    @property
    def recipe(self) -> str:
        content, config = (
            b"".join(array.tobytes() for array in self._model.to_arrays().values()),
            self._config,
        )
        # Projects store this digest, so a change to the text would make them parse every image again.
        settings = f"start={config.start!a}, clusters={config.n_clusters}, without={config.disabled_steps!a}"
        return hashlib.sha256(content + f"(Settings({settings}), {self.cache_key!a})".encode()).hexdigest()

    @property
    def feature_weights(self) -> dict[str, float]:
        weights = {term: abs(weight) for term, weight in self._model.term_weights.items() if weight}
        return {term: weight / sum(weights.values()) for term, weight in weights.items()}

    def prepare_networks(self) -> None:
        prepare_networks(self._extractor)

    def describe(self, photo: Photo) -> Mapping[str, Array]:
        return self._extractor(photo)._asdict() if self._extractor else {}

    def learn(self, sample: Sequence[Mapping[str, Array]]) -> SceneParser:
        return self

    def segment(self, photo: Photo, description: Mapping[str, Array]) -> Segmentation:
        rgb = photo.pixels(fit_size(photo.size, WORKING_SIDE))
        evidence = Evidence.from_image(
            self._model, rgb, SceneFeatures(**description) if description else None
        )
        state = parse_superpixels(self._model, evidence, self._config)
        segmentation = build_segmentation(state, evidence.superpixels, photo)
        return replace(segmentation, attachments={"depth_cue": evidence.depth_cue})


def build_segmentation(state: ParseState, superpixels: Superpixels, image: Photo) -> Segmentation:
    """Make each connected region of one class an instance, at the resolution of `image`."""
    beliefs = state.beliefs[state.segments.assignments]
    labels = beliefs.argmax(axis=1)
    regions = superpixels.find_components(labels)
    is_small = regions.areas < _MIN_REGION_AREA
    if is_small.any():
        large_one_hot = np.eye(beliefs.shape[1])[labels] * ~is_small[regions.assignments, None]
        border_lengths = regions.sum_values(superpixels.adjacency @ large_one_hot)
        is_relabeled = (is_small & border_lengths.any(axis=1))[regions.assignments]
        labels = np.where(is_relabeled, border_lengths.argmax(axis=1)[regions.assignments], labels)
        regions = superpixels.find_components(labels)
    class_ids = np.zeros(regions.count, int)
    class_ids[regions.assignments] = labels + 1
    confidences = regions.average_values(beliefs)[np.arange(regions.count), class_ids - 1].clip(0, 1)
    ids = upsample_labels((regions.assignments + 1).astype(np.uint16)[superpixels.index_map], image)
    return Segmentation.from_regions(
        ids, class_ids.tolist(), confidences.tolist(), float(confidences @ regions.areas)
    )
