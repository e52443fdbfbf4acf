"""The options of `Miml`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coseg.core.errors import OptionError
from coseg.core.types import Array, FloatArray
from coseg.discovery.miml.learners import LEARNERS, Learner
from coseg.discovery.proposal_config import ProposalConfig
from coseg.discovery.prototypes import Clustering
from coseg.solvers.spap import spap

_COARSE_SIGMA = 0.4
_FINE_SIGMA = 0.35
_MAX_SPAP_DIMENSIONS = 24


def cluster_by_spap(embeddings: FloatArray) -> Array:
    """Run SPAP, and again within each cluster: one eigengap cannot separate both near and distant classes."""
    coarse_labels = spap(embeddings, _COARSE_SIGMA, _MAX_SPAP_DIMENSIONS)
    labels: Array = coarse_labels * len(embeddings)
    for label in np.unique(coarse_labels):
        is_member = coarse_labels == label
        labels[is_member] += spap(embeddings[is_member], _FINE_SIGMA, _MAX_SPAP_DIMENSIONS)
    return labels


@dataclass(frozen=True, kw_only=True)
class MimlConfig(ProposalConfig):
    """The options of `Miml`, in addition to `classes` and `proposal_count`.

    Attributes:
        learners: The members of the ensemble.
        clustering: Maps the L2-normalized embeddings of the proposals to initial cluster labels.

    Raises:
        OptionError: An option has the wrong type or is out of range.
    """

    learners: Sequence[Learner] = tuple(LEARNERS.values())
    clustering: Clustering = cluster_by_spap

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "learners", tuple(self.learners))
        if not self.learners:
            raise OptionError("learners", "must contain at least one learner.")
