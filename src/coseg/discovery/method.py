"""The protocols between a run and a segmentation method. docs/custom-methods.md has an example.

A run describes each image once, fits a model to the descriptions of a bounded sample of the group, and then
segments each image independently. That keeps its time linear and its memory constant. `describe` and
`segment` are called from several threads at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from coseg.core.segmentation import Segmentation
from coseg.core.types import Array, LabelMap
from coseg.io.images import Photo

Description = Mapping[str, Array]
"""The features of one image, as named arrays so that a run can cache them."""


class Learned(Protocol):
    """A model that has been fitted to a group."""

    @property
    def class_count(self) -> int:
        """The highest class id that `segment` can return. Ids start at 1, and it is 0 if nothing recurs."""

    @property
    def feature_weights(self) -> Mapping[str, float]:
        """The weight of each type of feature, for the report. They sum to 1."""

    def segment(self, photo: Photo, description: Description) -> Segmentation:
        """Segment any image of the group, in the sample or not, at its full size."""


@runtime_checkable
class Method(Protocol):
    """An unsupervised method.

    It may also have `fingerprint: str`, which must differ whenever it would give other masks for the same
    images; a run then resumes and is incremental. See also `networks.preparation.UsesNetworks`.
    """

    @property
    def cache_key(self) -> str:
        """Differs whenever `describe` would give another result for the same image."""

    @property
    def sample_size(self) -> int:
        """The maximum number of descriptions to pass to `learn`."""

    def describe(self, photo: Photo) -> Description:
        """Compute the features of one image."""

    def learn(self, sample: Sequence[Description]) -> Learned:
        """Fit a model to a sample of the group."""


@dataclass(frozen=True, eq=False)
class Example:
    """A labeled image. `labels` are uint8 class ids at any resolution: 0 is background, and 255 unlabeled."""

    description: Description
    labels: LabelMap


@runtime_checkable
class Teachable(Protocol):
    """A method that can be fitted to examples, and whose models can be saved."""

    def learn_from(
        self, sample: Sequence[Description], examples: Sequence[Example], others_from: int | None = None
    ) -> Learned:
        """Fit a model whose classes are those of `examples`, under the same ids.

        Recurring classes that no example labels or rejects get consecutive ids from `others_from`. Without
        it they are background, unless the examples contain only background.
        """

    def save(self, learned: Learned) -> Mapping[str, Array]:
        """Return plain arrays from which `restore` builds the same model."""

    def restore(self, saved: Mapping[str, Array]) -> Learned:
        """Build the model that `save` was given."""


@runtime_checkable
class Preset(Protocol):
    """A method that was trained before the run. Its `sample_size` is 0, and its classes keep their ids."""

    @property
    def name(self) -> str:
        """Shown in the run's settings."""

    @property
    def class_names(self) -> Mapping[int, str]:
        """The name of each class id."""

    @property
    def recipe(self) -> str:
        """A fingerprint: it differs whenever the method would segment an image differently."""

    @property
    def sources(self) -> Sequence[str]:
        """The files and directories that it was trained on. A run neither segments nor overwrites them."""
