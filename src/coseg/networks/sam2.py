"""SAM 2.1 (Ravi et al., 2024): encode an image once, then predict masks for each prompt."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from coseg.core.constants import Device
from coseg.core.errors import OptionError
from coseg.core.types import Array, FloatArray, RgbArray
from coseg.core.validation import validate_arguments
from coseg.networks.devices import resolve_device
from coseg.networks.runtime import Network
from coseg.networks.weights import PIXEL_MEAN, PIXEL_STD, Weights

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
WHOLE = 1
"""The index of the mask that, for a single point, tends to be the whole object rather than a part."""

_MASK_COUNT = 4
_FEATURE_STRIDE = 16
_MASK_UPSCALING = 4
_SIZE_MULTIPLE = 32
_MAX_ASPECT_RATIO = 4
_BATCH_SIZE = 4
"""Large enough to amortize reading the weights, and small enough for the activations to stay in CPU cache."""
_NEGATIVE_LABEL, _POSITIVE_LABEL, _TOP_LEFT_LABEL, _BOTTOM_RIGHT_LABEL = range(4)
_FEATURE_NAMES = ("cells", "halves", "quarters", "positions")
"""The decoder graph's inputs for the features at strides 16, 8 and 4, and for the position encoding."""


@dataclass(frozen=True, eq=False)
class Prompt:
    """A description of one object, in pixel coordinates of the image that was passed to `Sam.encode`.

    Attributes:
        inside: (x, y) points on the object.
        outside: (x, y) points that are not on the object.
        box: (x, y, width, height) around the object. Fractional values are allowed.
        mask_input: The logits of one mask from an earlier prediction on the same embedding.
    """

    inside: Sequence[tuple[float, float]] = ()
    outside: Sequence[tuple[float, float]] = ()
    box: tuple[float, float, float, float] | None = None
    mask_input: FloatArray | None = None

    def to_array(self) -> Array:
        """Return N x 3 rows of x, y and SAM's point label. A box adds two corner points."""
        rows = [(x, y, _POSITIVE_LABEL) for x, y in self.inside] + [
            (x, y, _NEGATIVE_LABEL) for x, y in self.outside
        ]
        if self.box is not None:
            x, y, width, height = self.box
            rows += [(x, y, _TOP_LEFT_LABEL), (x + width - 1, y + height - 1, _BOTTOM_RIGHT_LABEL)]
        return np.array(rows, np.float32).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class ImageEmbedding:
    """The encoder's output for an image whose width and height are `size`."""

    size: tuple[int, int]
    features: dict[str, FloatArray]

    @property
    def mask_shape(self) -> tuple[int, int]:
        rows, columns, _ = self.features[_FEATURE_NAMES[0]].shape
        return _MASK_UPSCALING * rows, _MASK_UPSCALING * columns


class Sam:
    """The SAM 2.1 image encoder and mask decoder.

    Args:
        model: A hub id or a model directory. The default is `DEFAULT_MODEL`.
        exact: Use float32 throughout. Otherwise, the encoder's larger linear layers use 8 bits on the CPU.
        threads: Threads per call. 0 uses every core.
        device: Where the network runs.

    Raises:
        OptionError: An argument has the wrong type, or `device` is not available.
    """

    @validate_arguments
    def __init__(
        self,
        model: str | Path | None = None,
        *,
        exact: bool = False,
        threads: int = 1,
        device: Device = "cpu",
    ) -> None:
        weights = Weights(str(model or DEFAULT_MODEL))
        self._exact = exact or resolve_device(device) != "cpu"  # Only the CPU has the 8-bit operator.
        precision = "float" if self._exact else "int8"
        self._encoder = Network(
            f"SAM2-encoder-1-{precision}", weights, self._build_encoder, threads, device=device
        )
        self._decoder = Network("SAM2-decoder-1", weights, _build_decoder, threads, device=device)

    @property
    def key(self) -> str:
        """Identifies both graphs and their weights."""
        return f"{self._encoder.key}-{self._decoder.key}"

    def prepare_networks(self) -> None:
        self._encoder.prepare()
        self._decoder.prepare()

    @validate_arguments
    def encode(self, rgb: RgbArray, side: int = 512) -> ImageEmbedding:
        """Compute the embedding of an image.

        Args:
            rgb: H x W x 3, uint8.
            side: The image is resized to about `side**2` pixels. The network was trained at 1024.

        Returns:
            An embedding for any number of calls to `decode`.

        Raises:
            OptionError: An argument has the wrong type or shape.
            ModelError: The weights cannot be loaded or run.
        """
        if rgb.shape[2:] != (3,):
            raise OptionError("rgb", f"must have shape (height, width, 3), not {rgb.shape}.")
        width, height = compute_input_size((rgb.shape[1], rgb.shape[0]), side)
        is_downscaled = width * height < rgb.shape[0] * rgb.shape[1]
        interpolation = cv2.INTER_AREA if is_downscaled else cv2.INTER_CUBIC
        resized = cv2.resize(rgb, (width, height), interpolation=interpolation)
        pixels = (resized.transpose(2, 0, 1)[None] - PIXEL_MEAN[:, None, None]) / PIXEL_STD[:, None, None]
        centers = [
            (np.arange(count, dtype=np.float32) + 0.5) / count
            for count in (width // _FEATURE_STRIDE, height // _FEATURE_STRIDE)
        ]
        features = self._encoder(
            pixels=pixels, places=np.stack(np.meshgrid(*centers), axis=-1).reshape(-1, 2)
        )
        return ImageEmbedding((rgb.shape[1], rgb.shape[0]), dict(zip(_FEATURE_NAMES, features, strict=True)))

    @validate_arguments
    def decode(self, embedding: ImageEmbedding, prompts: Sequence[Prompt]) -> tuple[FloatArray, FloatArray]:
        """Predict four masks for each prompt.

        Mask 0 is for unambiguous prompts, such as several points. Masks 1 to 3 are alternatives for an
        ambiguous prompt.

        Args:
            embedding: The result of `encode`.
            prompts: N prompts.

        Returns:
            Float32 logits that span the whole image, N x 4 x `embedding.mask_shape`, and the N x 4 predicted
            IoUs.

        Raises:
            OptionError: An argument has the wrong type.
            ModelError: The weights cannot be loaded or run.
        """
        logits = np.empty((len(prompts), _MASK_COUNT, *embedding.mask_shape), np.float32)
        predicted_iou = np.empty((len(prompts), _MASK_COUNT), np.float32)
        indices_by_shape = defaultdict(list)
        for index, prompt in enumerate(prompts):
            indices_by_shape[len(prompt.to_array()), prompt.mask_input is None].append(index)
        for indices in indices_by_shape.values():
            for start in range(0, len(indices), _BATCH_SIZE):
                batch = indices[start : start + _BATCH_SIZE]
                logits[batch], predicted_iou[batch] = self._decode_batch(
                    embedding, [prompts[i] for i in batch]
                )
        return logits, predicted_iou

    def _decode_batch(self, embedding: ImageEmbedding, prompts: list[Prompt]) -> list[FloatArray]:
        points = np.stack([prompt.to_array() for prompt in prompts])
        mask_inputs = [prompt.mask_input for prompt in prompts if prompt.mask_input is not None]
        return self._decoder(
            points=(points[..., :2] + 0.5) / np.array(embedding.size, np.float32),
            kinds=points[..., 2].astype(np.int64),
            # Without mask inputs, the graph broadcasts a placeholder of one feature position.
            hints=np.array(mask_inputs or np.zeros((1, _MASK_UPSCALING, _MASK_UPSCALING)), np.float32)[
                :, None
            ],
            hinted=np.array(bool(mask_inputs), np.float32),
            **embedding.features,
        )

    def _build_encoder(self, config: dict[str, Any], tensors: dict[str, FloatArray]) -> bytes:
        from coseg.networks.sam2_encoder import build_encoder

        return build_encoder(config, tensors, self._exact)


def compute_input_size(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Return a width and height in multiples of 32, with about `side**2` pixels and an aspect up to 4."""
    aspect_scale = min(max(size[0] / size[1], 1 / _MAX_ASPECT_RATIO), _MAX_ASPECT_RATIO) ** 0.5
    columns, rows = (
        max(1, round(length / _SIZE_MULTIPLE)) for length in (side * aspect_scale, side / aspect_scale)
    )
    return columns * _SIZE_MULTIPLE, rows * _SIZE_MULTIPLE


def _build_decoder(config: dict[str, Any], tensors: dict[str, FloatArray]) -> bytes:
    from coseg.networks.sam2_decoder import build_decoder

    return build_decoder(config, tensors)
