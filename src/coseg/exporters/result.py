"""The result of `coseg.export`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coseg.core.constants import ExportFormat
from coseg.core.text import format_count, format_truncated_list
from coseg.storage.results import Skipped


@dataclass(frozen=True)
class Export:
    """A summary of a finished export.

    Attributes:
        dest: The absolute path of the exported directory or file.
        format: The name of the format.
        classes: The class names by exported class id.
        photos: The names of the exported images.
        instance_count: The number of exported instances.
        validation: The names of the images in the validation subset.
        empty: The names of the exported images that have no selected instance.
        left_out: The images that were not exported. Their `failed` is true if the file was missing,
            changed or corrupt, and false if a filter excluded them.
        notes: Warnings for the user.
        next_command: The arguments of a command that loads the export in its tool. Empty if there is none.
    """

    dest: Path
    format: ExportFormat
    classes: Mapping[int, str]
    photos: tuple[str, ...]
    instance_count: int
    validation: tuple[str, ...]
    empty: tuple[str, ...]
    left_out: tuple[Skipped, ...]
    notes: tuple[str, ...]
    next_command: tuple[str, ...]

    @property
    def failed(self) -> tuple[Skipped, ...]:
        """The entries of `left_out` whose file was missing, changed or corrupt."""
        return tuple(image for image in self.left_out if image.failed)

    def remarks(self) -> list[str]:
        """Return sentences that list the empty images and the excluded ones, followed by `notes`."""
        names_by_cause = defaultdict(list)
        for image in self.left_out:
            if not image.failed:
                names_by_cause[image.cause].append(image.name)
        lines = [
            f"Excluded {format_count(len(names), 'image')}, {cause}: {format_truncated_list(names)}."
            for cause, names in names_by_cause.items()
        ]
        if self.empty:
            image_count = format_count(len(self.empty), "image")
            lines.insert(0, f"No instances in {image_count}: {format_truncated_list(self.empty)}.")
        return [*lines, *self.notes]

    def as_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-serializable values."""
        return {
            "dest": str(self.dest),
            "format": self.format,
            "classes": dict(self.classes),
            "photos": self.photos,
            "instance_count": self.instance_count,
            "validation": self.validation,
            "empty": self.empty,
            "left_out": tuple(
                {"name": image.name, "cause": image.cause, "failed": image.failed} for image in self.left_out
            ),
            "notes": self.notes,
            "next_command": self.next_command,
        }
