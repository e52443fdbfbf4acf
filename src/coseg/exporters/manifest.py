"""The hidden list of an export's files and checksums, which detects files that the user has modified."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from coseg.core.atomic import write_durably
from coseg.core.errors import InputError
from coseg.core.text import escape_unprintable


@dataclass(frozen=True)
class ExportManifest:
    """A JSON list of exports, each of which maps paths relative to the manifest to CRC-32 checksums."""

    path: Path

    def write(self, *exports: Mapping[str, int]) -> None:
        """List both exports while one replaces the other, so that a third can clean up after a crash."""
        write_durably(self.path, json.dumps(exports, sort_keys=True).encode())

    def verify_files(self) -> dict[str, int]:
        """Return the checksum of each listed file that still exists.

        Raises:
            InputError: A file has changed since it was exported, or the manifest is damaged.
        """
        checksums, root = {}, self.path.parent.resolve()
        for name, expected_checksums in self._read_checksums().items():
            path = root / name
            if not os.path.lexists(path):
                continue
            is_regular = path.is_file() and path.resolve() == path and path.is_relative_to(root)
            if not is_regular or (checksum := zlib.crc32(path.read_bytes())) not in expected_checksums:
                raise create_modified_error(self.path.parent / name)
            checksums[name] = checksum
        return checksums

    def _read_checksums(self) -> dict[str, set[int]]:
        checksums: dict[str, set[int]] = {}
        try:
            for export in json.loads(self.path.read_bytes()) if self.path.exists() else ():
                for name, checksum in export.items():
                    checksums.setdefault(name, set()).add(checksum)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{escape_unprintable(self.path)} is damaged. Choose another destination."
            ) from error
        return checksums


def create_modified_error(path: Path) -> InputError:
    return InputError(
        f"{escape_unprintable(path)} has changed since it was exported, and would be lost. "
        "Move or delete it, or choose another destination."
    )
