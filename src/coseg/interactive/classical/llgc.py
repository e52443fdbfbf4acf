"""Learning with local and global consistency."""

import numpy as np

from coseg.core.types import FloatArray, LabelMap
from coseg.interactive.classical.harmonic import GaussianRandomField
from coseg.interactive.scores import encode_one_hot
from coseg.solvers.lattice import compute_degrees


class Llgc(GaussianRandomField):
    """Solve (I - alpha S) F = Y, where S = D^-1/2 W D^-1/2 (Zhou et al., 2003), on the graph of `grf`.

    G = D^-1/2 F ranks the labels of a pixel as F does, and solves a Laplacian system with the target
    D^-1/2 Y at every pixel.

    Departures from the paper: its alpha of 0.99 would propagate a label only about ten pixels, so here
    (1 - alpha) / alpha is `decay` divided by the pixel count. All columns of Y have the same sum, so that a
    long stroke does not outweigh a short one.
    """

    decay = 50.0
    tolerance = 1e-5

    def build_data_term(
        self, edge_weights: FloatArray, seeds: LabelMap, label_count: int
    ) -> tuple[FloatArray, FloatArray]:
        degrees, targets = compute_degrees(edge_weights), encode_one_hot(seeds, label_count)
        targets *= seeds.size / np.maximum(targets.sum(axis=(1, 2), keepdims=True), 1)
        targets /= np.sqrt(degrees)
        degrees *= self.decay / seeds.size
        return degrees, targets
