"""Instance affinity between patches, from the network's attention.

In two heads of DINOv2's ninth layer, a patch attends to the rest of its own instance, and hardly to an
adjacent instance of the same class. Patches with similar attention therefore belong to one instance, whether
or not they are connected.
"""

import numpy as np

from coseg.core.types import Array, FloatArray
from coseg.solvers.softmax import softmax

_MIN_LOGIT = -16


def compute_attention_affinity(attention_qk: Array, patch_indices: Array | slice) -> FloatArray:
    """Return the attention of the selected patches to all patches, averaged over the heads.

    Args:
        attention_qk: `PatchFeatures.attention_qk`, (patch_count, 2, head_count, head_dim).
        patch_indices: Flat indices of the query patches.

    Returns:
        (query_count, patch_count). Each row sums to 1.
    """
    queries, keys = attention_qk.astype(np.float32).transpose(1, 2, 0, 3)
    logits = queries[:, patch_indices] * np.float32(queries.shape[-1] ** -0.5) @ keys.transpose(0, 2, 1)
    affinity: Array = softmax(logits, _MIN_LOGIT).mean(axis=0)
    return affinity
