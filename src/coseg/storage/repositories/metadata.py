"""Project-wide JSON values."""

import json
from typing import Any

import numpy as np

from coseg.storage.connection import Repository, detect_corruption


class MetadataRepository(Repository):
    @property
    def version(self) -> int:
        """The project version, which every change to the results increments."""
        return int(self.get("version", 0))

    def get(self, key: str, default: Any = None) -> Any:
        values = self._sql.select_column("SELECT value FROM facts WHERE name = ?", key)
        with detect_corruption(key):
            return json.loads(values[0]) if values else default

    def set(self, key: str, value: object) -> None:
        """Store `value`. Nothing is written if it is unchanged."""
        text = json.dumps(value, default=np.generic.item)
        if not self._sql.execute("SELECT 1 FROM facts WHERE name = ? AND value = ?", key, text):
            self._sql.insert_row("facts", key, text)
