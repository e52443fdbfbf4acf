"""A fitted texture model and its file format."""

import hashlib
import math
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import numpy as np

from coseg.core.constants import MAX_CLASSES, Device, TextureMethod
from coseg.core.segmentation import Segmentation
from coseg.core.types import LabelMap
from coseg.io.images import Photo
from coseg.io.model_files import get_validated_array, open_model, write_model
from coseg.textures.intensity import IntensityScale
from coseg.textures.labeling import label_pixels
from coseg.textures.method import (
    FEATURE_NAMES_KEY,
    FEATURE_WEIGHTS_KEY,
    TextureParameters,
    create_texture_method,
)
from coseg.textures.samples import MAX_TEXTURE_CLASSES, TextureSamples, convert_to_gray, has_color

FORMAT_VERSION = 1
# The model file lists its color modes under "tones", and uses them as key prefixes.
_COLOR_MODE, _GRAY_MODE = "colour", "grey"


class TextureModel:
    """Parameters for gray images and, if the samples have color, for color images.

    Each color mode is fitted on first use. The model is thread-safe.
    """

    def __init__(
        self,
        method: TextureMethod,
        network: str | None,
        device: Device,
        names: Mapping[int, str],
        scale: IntensityScale,
        source_digest: str,
    ) -> None:
        self.method, self.names, self._scale = method, names, scale
        self.estimator = create_texture_method(method, network, device)
        # Projects store this digest, so a change to the text would make them segment every image again.
        scale_text = f"Exposure(low={scale.low!a}, high={scale.high!a}, white={scale.white!a})"
        text = f"({method!a}, {self.estimator.fingerprint!a}, {scale_text}, {source_digest!a})"
        self.digest = hashlib.sha256(text.encode()).hexdigest()
        self._modes: dict[str, TextureParameters | TextureSamples] = {}
        self._lock = threading.Lock()

    @classmethod
    def from_samples(
        cls,
        samples: TextureSamples,
        scale: IntensityScale,
        method: TextureMethod,
        network: str | None,
        device: Device,
    ) -> TextureModel:
        model = cls(method, network, device, samples.names, scale, samples.compute_digest())
        if samples.has_color:
            model._modes[_COLOR_MODE] = samples
        model._modes[_GRAY_MODE] = samples.to_gray()
        return model

    @classmethod
    def load(cls, path: Path, network: str | None, device: Device) -> TextureModel:
        with open_model(path, "texture", FORMAT_VERSION) as arrays:
            ids = get_validated_array(arrays, "ids", "i", None).tolist()
            names = dict(zip(ids, get_validated_array(arrays, "names", "U", None).tolist(), strict=True))
            method = get_validated_array(arrays, "method", "U").item()
            modes = get_validated_array(arrays, "tones", "U", None).tolist()
            scale = IntensityScale(*arrays["exposure"].astype(float).reshape(3).tolist())
            if not (
                2 <= len(names) == len(ids) <= MAX_TEXTURE_CLASSES
                and 0 <= min(ids) <= max(ids) <= MAX_CLASSES
                and 0 < scale.high - scale.low < math.inf
                and 0 < scale.white < math.inf
                and _GRAY_MODE in modes
                and method in get_args(TextureMethod)
            ):
                raise ValueError("invalid ids, exposure, tones or method")
            model = cls(method, network, device, names, scale, hashlib.sha256(path.read_bytes()).hexdigest())
            for mode in modes:
                keys = [key for key in arrays if key.startswith(f"{mode}/")]
                parameters = model._modes[mode] = {key.partition("/")[2]: arrays[key] for key in keys}
                model.estimator.validate_parameters(parameters, len(names))
        return model

    def save(self, path: Path) -> None:
        arrays = {
            "method": np.array(self.method),
            "ids": np.array(list(self.names)),
            "names": np.array(list(self.names.values())),
            "exposure": np.array(self._scale),
            "tones": np.array(list(self._modes)),
        }
        for mode in self._modes:
            arrays |= {f"{mode}/{key}": array for key, array in self._get_parameters(mode).items()}
        write_model(path, "texture", FORMAT_VERSION, arrays)

    @property
    def feature_weights(self) -> dict[str, float]:
        """The weights of the color mode that has been fitted; of the mode for color images, if both have."""
        fitted_modes = (mode for mode, state in self._modes.items() if not isinstance(state, TextureSamples))
        parameters = self._get_parameters(next(fitted_modes, next(iter(self._modes))))
        names, weights = parameters[FEATURE_NAMES_KEY], parameters[FEATURE_WEIGHTS_KEY]
        return dict(zip(names.tolist(), weights.tolist(), strict=True))

    def segment(self, image: Photo, smoothness: float, constraints: LabelMap | None) -> Segmentation:
        rgb = self._scale.read_rgb(image)
        mode = _COLOR_MODE if _COLOR_MODE in self._modes and has_color(rgb) else _GRAY_MODE
        rgb = convert_to_gray(rgb) if mode == _GRAY_MODE else rgb
        labeling = label_pixels(self.estimator, self._get_parameters(mode), rgb, smoothness, constraints)
        return labeling.to_segmentation(list(self.names))

    def _get_parameters(self, mode: str) -> TextureParameters:
        with self._lock:
            state = self._modes[mode]
            if isinstance(state, TextureSamples):
                state = self._modes[mode] = self.estimator.fit(state)
            return state
