"""Local spline regression."""

from coseg.core.types import FloatArray, Mask, RgbArray
from coseg.interactive.classical.quadratic import QuadraticMethod
from coseg.interactive.classical.windows import compute_spline_weights


class LocalSplineRegression(QuadraticMethod):
    """Require the scores to be a smooth spline of color in every 3 x 3 window (Xiang, Nie and Zhang).

    A smaller `smoothing` lets a spline bend between closer colors. Unlike in the paper, the linear part has
    an `l2_penalty`, so that uniform and gray windows need no special case.
    """

    smoothing = 1e-2
    l2_penalty = 1e-2
    seed_weight = 1e4

    def compute_edge_weights(self, rgb: RgbArray, active: Mask) -> FloatArray:
        return compute_spline_weights(rgb, active, self.smoothing, self.l2_penalty)
