"""Linear reconstruction in windows: of every pixel (MLRW), or of only the center pixel (SLRW)."""

from coseg.core.types import FloatArray, Mask, RgbArray
from coseg.interactive.classical.quadratic import QuadraticMethod
from coseg.interactive.classical.windows import compute_reconstruction_weights


class Mlrw(QuadraticMethod):
    """Multiple linear reconstructions in windows, as described by Abraham.

    In each 3 x 3 window, each color is reconstructed from the other eight with weights that sum to 1, and the
    scores should satisfy the same weights. With M the matrix of the summed squared residuals, the method
    solves (M + gamma D) f = gamma D y. `seed_weight` is gamma. `l2_penalty` is lambda: a smaller value
    follows weaker edges and converges more slowly.

    A border pixel uses the nearest window inside the image, so those windows count more than once.
    """

    l2_penalty = 1e-4
    seed_weight = 1e4
    center_only = False

    def compute_edge_weights(self, rgb: RgbArray, active: Mask) -> FloatArray:
        return compute_reconstruction_weights(rgb, active, self.l2_penalty, self.center_only)


class Slrw(Mlrw):
    """Single linear reconstruction in windows: MLRW in which each window reconstructs only its own pixel.

    M is then the square of a difference operator with discontinuous coefficients, on which multigrid does
    not converge, so this method uses the direct solver.
    """

    l2_penalty = 1e-2
    center_only = True
    tolerance = None
