"""The adapter that lets `coseg.run` use a texture model."""

import hashlib
from collections.abc import Mapping, Sequence

from coseg.core.digest import compute_digest
from coseg.core.segmentation import Segmentation
from coseg.core.types import Array, LabelMap
from coseg.io.images import Photo
from coseg.networks.preparation import prepare_networks
from coseg.textures.model import TextureModel


class TexturePreset:
    """Implements the `Method`, `Preset` and `Learned` protocols. It has no descriptions to cache."""

    cache_key = "texture"
    sample_size = 0

    def __init__(
        self, model: TextureModel, smoothness: float, constraints: LabelMap | None, sources: Sequence[str]
    ) -> None:
        self._model, self._smoothness, self._constraints = model, smoothness, constraints
        self.name, self.sources = f"coseg texture --method {model.method}", sources
        self.class_names = {class_id: name for class_id, name in model.names.items() if class_id}
        self.class_count = max(model.names)
        constraints_digest = None if constraints is None else hashlib.sha256(constraints.data).hexdigest()
        self.recipe = compute_digest(model.digest, smoothness, constraints_digest)

    @property
    def feature_weights(self) -> Mapping[str, float]:
        return self._model.feature_weights

    def prepare_networks(self) -> None:
        prepare_networks(self._model.estimator)

    def describe(self, photo: Photo) -> Mapping[str, Array]:
        return {}

    def learn(self, sample: Sequence[Mapping[str, Array]]) -> TexturePreset:
        return self

    def segment(self, photo: Photo, description: Mapping[str, Array]) -> Segmentation:
        return self._model.segment(photo, self._smoothness, self._constraints)
