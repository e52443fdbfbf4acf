"""The two methods whose scores are harmonic functions. They differ in their graphs."""

from functools import cached_property

from coseg.core.types import FloatArray, Mask, RgbArray
from coseg.interactive.affinity import compute_gaussian_weights, compute_squared_differences
from coseg.interactive.classical.quadratic import QuadraticMethod


class RandomWalker(QuadraticMethod):
    """Compute the probability that a random walk from a pixel reaches each label first (Grady, 2006).

    The graph is 4-connected with weights exp(-beta d), where d is the squared color difference divided by
    its maximum over the image. A larger `beta` makes image edges harder to cross.
    """

    beta = 300.0
    tolerance = 1e-2

    @cached_property
    def _variance(self) -> float:
        return max(float(compute_squared_differences(self.rgb, 4).max()), 1.0) / self.beta

    def compute_edge_weights(self, rgb: RgbArray, active: Mask) -> FloatArray:
        return compute_gaussian_weights(rgb, 4, self._variance)


class GaussianRandomField(QuadraticMethod):
    """Compute the mean of a Gaussian random field, given the seeds (Zhu, Ghahramani and Lafferty, 2003).

    The graph is 8-connected, and its weights are a Gaussian of the color difference. The paper learns the
    variance by minimizing entropy; here it is `bandwidth` times the image's mean squared difference.
    """

    bandwidth = 0.4

    @cached_property
    def _variance(self) -> float:
        return self.bandwidth * max(float(compute_squared_differences(self.rgb, 4).mean()), 1.0)

    def compute_edge_weights(self, rgb: RgbArray, active: Mask) -> FloatArray:
        return compute_gaussian_weights(rgb, 8, self._variance)
