"""Digests of configurations."""

import hashlib
import json

import numpy as np


def compute_digest(*parts: object) -> str:
    """Return a digest of JSON-serializable values."""
    text = json.dumps(parts, sort_keys=True, default=np.generic.item)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
