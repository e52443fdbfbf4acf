"""The options that `MultiSearch` and `Miml` share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from coseg.core.errors import OptionError
from coseg.core.validation import check_type

MAX_PROPOSALS = 50


@dataclass(frozen=True, kw_only=True)
class ProposalConfig:
    """The base of `MultiSearchConfig` and `MimlConfig`. It checks the types of their fields too.

    Attributes:
        classes: The number of classes. None estimates it. An image without any class gets an empty mask.
        proposal_count: Proposals per image, from 1 to 50. Raise it for images with many objects.
    """

    classes: int | None = None
    proposal_count: int = 10

    def __post_init__(self) -> None:
        for field in fields(self):
            check_type(field.name, getattr(self, field.name), field.type)
        if self.classes is not None and self.classes < 1:
            raise OptionError("classes", f"must be at least 1, not {self.classes!r}.")
        if not 1 <= self.proposal_count <= MAX_PROPOSALS:
            raise OptionError(
                "proposal_count", f"must be from 1 to {MAX_PROPOSALS}, not {self.proposal_count!r}."
            )

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Create a config from keyword arguments, where None selects the default.

        Raises:
            TypeError: A keyword is not a field.
        """
        names = {field.name for field in fields(cls)}
        return cls(
            **{name: value for name, value in options.items() if value is not None or name not in names}
        )
