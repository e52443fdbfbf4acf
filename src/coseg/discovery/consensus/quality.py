"""The settings behind each value of `quality`."""

from dataclasses import dataclass

from coseg.core.constants import Quality


@dataclass(frozen=True)
class QualityPreset:
    """The computation spent on one image.

    Attributes:
        patch_count: The approximate number of DINOv2 patches of the full image.
        max_side: The longer side, in pixels, of the working size at which the graph cut runs.
        max_crop_fraction: An object gets a detail crop if its padded box covers at most this of the image.
        uses_sam: Whether SAM 2's masks refine the contours.
    """

    patch_count: int
    max_side: int
    max_crop_fraction: float
    uses_sam: bool = False


QUALITY_PRESETS: dict[Quality, QualityPreset] = {
    "fast": QualityPreset(patch_count=360, max_side=288, max_crop_fraction=0.18),
    "balanced": QualityPreset(patch_count=600, max_side=320, max_crop_fraction=0.28),
    "best": QualityPreset(patch_count=600, max_side=320, max_crop_fraction=0.28, uses_sam=True),
}
