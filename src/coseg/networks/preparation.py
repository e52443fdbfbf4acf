"""Downloading and building networks before workers start, so that a failure occurs once."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class UsesNetworks(Protocol):
    """Optional for methods and proposal sources. Without it, a network is prepared on its first call."""

    def prepare_networks(self) -> None:
        """Download and build every network that may be called. Raises `ModelError`."""


def prepare_networks(*components: object) -> None:
    """Prepare the networks of those `components` that implement `UsesNetworks`."""
    for component in components:
        if isinstance(component, UsesNetworks):
            component.prepare_networks()
