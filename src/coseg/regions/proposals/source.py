"""The protocol of a region proposal source."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from coseg.core.types import RgbArray
from coseg.io.images import Photo
from coseg.regions.region_set import RegionSet

if TYPE_CHECKING:
    from coseg.features.deep import PatchFeatures

Proposals = RegionSet
"""The return type of `Source.propose`, under the name by which third-party sources import it."""


@runtime_checkable
class Source(Protocol):
    """A generator of region proposals for `MultiSearch` and `Miml`."""

    @property
    def cache_key(self) -> str:
        """A string that changes whenever `propose` would return different regions for the same input."""

    @property
    def needs_patches(self) -> bool:
        """Whether `propose` requires `patches`."""

    def propose(self, photo: Photo, rgb: RgbArray, patches: PatchFeatures | None) -> RegionSet:
        """Propose regions that may be objects. Several threads call this concurrently.

        Args:
            photo: The full-resolution image.
            rgb: The image at working size, uint8, (height, width, 3).
            patches: Its deep features. Never None if `needs_patches`.

        Returns:
            Masks of shape (count, height, width) with their objectness, in any order. The set may be
            empty or contain duplicates.
        """
