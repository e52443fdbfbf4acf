"""DINOv2 (Oquab et al., 2023; registers: Darcet et al., 2024), which embeds each patch of an image."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from coseg.core.constants import Device
from coseg.core.types import FloatArray, RgbArray
from coseg.networks.devices import resolve_device
from coseg.networks.runtime import Network
from coseg.networks.weights import Weights

DEFAULT_MODEL = "facebook/dinov2-with-registers-small"
PATCH_SIDE = 14
_GRAPH_VERSION = 2


class Dinov2Output(NamedTuple):
    features: FloatArray
    """The patch tokens: rows x columns x D."""
    cls_attention: FloatArray
    """The class token's attention in the last layer: rows x columns x heads."""
    cls_embedding: FloatArray
    """The class token: D."""
    attention_qk: FloatArray
    """Queries and keys of the instance-selective heads: patches x 2 x heads x head dimension."""


class Dinov2:
    """Any DINOv2 model, by hub id or directory. `exact` selects float32, which takes twice as long as int8.

    `threads` and `device` are as for `Network`.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        exact: bool = False,
        threads: int = 1,
        device: Device = "cpu",
    ) -> None:
        self.network = _create_network(Weights(str(model or DEFAULT_MODEL)), (), exact, threads, device)

    def __call__(self, rgb: RgbArray) -> Dinov2Output:
        """Embed an image whose height and width are multiples of `PATCH_SIDE`."""
        (features, cls_attention, cls_embedding, attention_qk), shape = _run_network(self.network, rgb)
        return Dinov2Output(
            features.reshape(shape), cls_attention.reshape(shape), cls_embedding.ravel(), attention_qk
        )


class Dinov2Blocks:
    """The patch tokens of the blocks at relative `depths`, from 0 to 1.

    Early blocks encode texture, and late ones semantics. The other arguments are as for `Dinov2`.
    """

    def __init__(
        self,
        depths: Sequence[float],
        model: str | Path | None = None,
        threads: int = 1,
        *,
        device: Device = "cpu",
    ) -> None:
        self.weights = Weights(str(model or DEFAULT_MODEL))
        self._network = _create_network(self.weights, depths, False, threads, device)

    def prepare_networks(self) -> None:
        self._network.prepare()

    def __call__(self, rgb: RgbArray) -> FloatArray:
        """Return rows x columns x (blocks * D) for an image whose sides are multiples of `PATCH_SIDE`."""
        (tokens,), shape = _run_network(self._network, rgb)
        return tokens.reshape(shape)


def _create_network(
    weights: Weights, depths: Sequence[float], exact: bool, threads: int, device: Device
) -> Network:
    exact = exact or resolve_device(device) != "cpu"  # Only the CPU has the 8-bit operator.
    name = f"DINOv2-{_GRAPH_VERSION}-{'float32' if exact else 'int8'}"
    if depths:
        name += "-blocks-" + "-".join(f"{depth:.2f}" for depth in depths)
    return Network(name, weights, partial(_build_graph, depths, exact), threads, device=device)


def _build_graph(
    depths: Sequence[float], exact: bool, config: dict[str, Any], tensors: dict[str, FloatArray]
) -> bytes:
    from coseg.networks.dinov2_graph import Dinov2Builder

    builder = Dinov2Builder(config, tensors, exact)
    return builder.build_block_graph(depths) if depths else builder.build_graph()


def _run_network(network: Network, rgb: RgbArray) -> tuple[list[FloatArray], tuple[int, int, int]]:
    """Return the outputs, and the shape that arranges a per-patch output as a grid."""
    rows, columns = rgb.shape[0] // PATCH_SIDE, rgb.shape[1] // PATCH_SIDE
    return network(pixels=rgb.reshape(rows, PATCH_SIDE, columns, PATCH_SIDE, 3)), (rows, columns, -1)
