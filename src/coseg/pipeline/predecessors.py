"""Choosing the stored group or checkpoint that a group of a new run continues."""

from collections.abc import Collection
from typing import Any

from coseg.storage.database import Database
from coseg.storage.repositories.groups import GroupRow

_SUPERSEDED_WEIGHT = 0.5
"""Applied to the shared image count of a checkpoint that predates the user's work on another candidate."""
_MAX_EXTRA_FRACTION = 0.25
"""A group with a larger fraction of images outside the input may come from a run on a parent directory."""


def rank_predecessors(
    database: Database, name: str, hashes: Collection[str], fingerprint: str
) -> list[GroupRow]:
    """Return the groups and checkpoints that share an image with `hashes`, best match first.

    Those that appear to come from a mistaken run are last. The others are ordered by an equal `fingerprint`
    with most of the images, then by the number of shared images, being this very group, the user's latest
    work, an equal `name`, the fewest other images, and the latest run.
    """
    shared_hashes = database.images.find_groups(hashes)
    candidates = list(map(database.groups.get, sorted(shared_hashes)))
    if not candidates:
        return []
    last_modified = max(candidates, key=lambda group: group.modified_version)

    def compute_extra_fraction(group: GroupRow) -> float:
        return max(0, 1 - len(shared_hashes[group.name]) / max(1, group.image_count))

    def is_mistaken(group: GroupRow) -> bool:
        """Whether it was fitted after the user's last work, and suits this run worse than that state does."""
        if not last_modified.modified_version or last_modified.checkpoint_version is None:
            return False
        return last_modified.original_name == name and (
            group.state.config_fingerprint != fingerprint == last_modified.state.config_fingerprint
            or not shared_hashes[last_modified.name] <= shared_hashes[group.name]
            or compute_extra_fraction(group) > max(_MAX_EXTRA_FRACTION, compute_extra_fraction(last_modified))
        )

    def compute_rank(group: GroupRow) -> tuple[float, ...]:
        version, shared_count = group.checkpoint_version, len(shared_hashes[group.name])
        is_superseded = version is not None and version < last_modified.modified_version
        has_same_config = group.state.config_fingerprint == fingerprint
        return (
            not is_mistaken(group),
            has_same_config and not is_superseded and 2 * shared_count >= len(hashes),
            shared_count * (_SUPERSEDED_WEIGHT if is_superseded else 1),
            has_same_config and group.name == name,
            group.modified_version,
            group.original_name == name,
            -compute_extra_fraction(group),
            version is None,
            version or 0,
        )

    return sorted(candidates, key=compute_rank, reverse=True)


def read_last_modified_settings(database: Database, hashes: Collection[str]) -> dict[str, Any]:
    """Return the settings under which the user last worked on any of `hashes`, or else the last run's."""
    modified = [
        group
        for group in map(database.groups.get, database.images.find_groups(hashes))
        if group.modified_version
    ]
    if not modified:
        return dict(database.metadata.get("settings"))
    return max(modified, key=lambda group: group.modified_version).settings
