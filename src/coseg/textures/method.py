"""The interface of a texture method. Tiling, the graph cut and the model file are shared by all methods."""

from collections.abc import Mapping
from typing import Protocol

from coseg.core.constants import Device, TextureMethod
from coseg.core.errors import Option, OptionError
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.textures.samples import TextureSamples

type TextureParameters = Mapping[str, Array]
"""Fitted arrays, under their keys in the model file."""
FEATURE_NAMES_KEY = "kinds"
FEATURE_WEIGHTS_KEY = "weights"


class TextureEstimator(Protocol):
    @property
    def fingerprint(self) -> str:
        """Identifies the network's weights. It is empty if there is no network."""

    @property
    def potts_weight(self) -> float:
        """The cost of different labels in two cells that share a side."""

    def fit(self, samples: TextureSamples) -> TextureParameters: ...

    def validate_parameters(self, parameters: TextureParameters, class_count: int) -> None:
        """Raise `KeyError` or `ValueError` for loaded `parameters` that `fit` could not have returned."""

    def compute_costs(self, parameters: TextureParameters, rgb: RgbArray) -> FloatArray:
        """Return costs of shape (classes, cell rows, cell columns) for a tile of whole cells."""


def create_texture_method(
    name: TextureMethod, network: str | None = None, device: Device = "cpu"
) -> TextureEstimator:
    """Return the method `name`. `device` is where its network runs, if it has one."""
    if name == "auto":
        from coseg.textures.auto import DeepTexton

        return DeepTexton(network, device)
    if network:
        raise OptionError("network", t"has no effect with {Option('method', name)}, which uses no network.")
    from coseg.textures.texton import Texton

    return Texton()
