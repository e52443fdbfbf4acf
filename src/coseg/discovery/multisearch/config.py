"""The options of `MultiSearch`."""

from collections.abc import Sequence
from dataclasses import dataclass

from coseg.core.constants import SearchMode
from coseg.core.errors import Option, OptionError
from coseg.discovery.proposal_config import ProposalConfig

FEATURE_NAMES = ("colour", "words", "deep")
_MAX_UNARY = 100


@dataclass(frozen=True, kw_only=True)
class MultiSearchConfig(ProposalConfig):
    """The options of `MultiSearch`, in addition to `classes` and `proposal_count`.

    With `classes=1`, the paper's setting, every image is assumed to contain the target.

    Attributes:
        features: The features by which proposals are compared: any of "colour", "words" and "deep".
        alpha: The weight of the first feature; the others share the rest equally. None adapts the weights.
        threshold: The fraction of images whose selection may change before a search stops. A higher value
            accepts more proposals. None adapts it.
        search: "multi"; "single", one proposal per image; "path", one per image, comparing only consecutive
            images; or "published", which is "multi" without departures 2 to 4 of `MultiSearch`.
        unary: The weight of objectness minus similarity to backgrounds. At 0, the paper's setting, a
            recurring background competes with the target.

    Raises:
        OptionError: An option has the wrong type, is out of range, or would have no effect.
    """

    features: Sequence[str] = ("colour", "words")
    alpha: float | None = None
    threshold: float | None = None
    search: SearchMode = "multi"
    unary: float = 0.18

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "features", tuple(self.features))
        if not 0 < len(self.features) == len(set(self.features) & set(FEATURE_NAMES)):
            expected, actual = ", ".join(FEATURE_NAMES), ",".join(self.features)
            raise OptionError("features", f"must name some of {expected}, once each, not {actual!r}.")
        for name, value in (("alpha", self.alpha), ("threshold", self.threshold)):
            if value is not None and not 0 <= value <= 1:
                raise OptionError(name, f"must be from 0 to 1, not {value!r}.")
        if not 0 <= self.unary <= _MAX_UNARY:
            raise OptionError("unary", f"must be from 0 to {_MAX_UNARY}, not {self.unary!r}.")
        if self.alpha is not None and len(self.features) == 1:
            raise OptionError(
                "alpha", t"has no effect with one feature. Omit it, or add to {Option('features')}."
            )
        if self.threshold is not None and not self.is_iterative:
            raise OptionError(
                "threshold", t"has no effect with {Option('search', self.search)}, which searches once."
            )

    @property
    def is_iterative(self) -> bool:
        """Whether Algorithm 2 searches each image for further targets."""
        return self.search in ("multi", "published")
