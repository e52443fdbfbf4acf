"""Algorithms 1 and 2 of the paper, for one class. `MultiSearch` lists the numbered departures."""

from collections.abc import Sequence

import numpy as np

from coseg.core.types import Array, FloatArray, Mask
from coseg.discovery.multisearch.config import MultiSearchConfig
from coseg.discovery.multisearch.graph import (
    BACKGROUND_ROW,
    Assignment,
    ImageNode,
    compute_edge_similarities,
    solve_graph,
    stack_features,
)
from coseg.discovery.multisearch.verification import TargetVerifier
from coseg.discovery.multisearch.weights import fit_feature_weights
from coseg.solvers.chain import solve_chain

_MAX_ITERATIONS = 10
_WEIGHT_TOLERANCE = 0.01
_VARIANCE_PENALTY = 5.0
_BACKGROUND_PENALTY = 2.0
_QUERY_WEIGHT = 0.5
"""The weight of the searched image, as a fraction of the total weight of the reference images."""
_MAX_DUPLICATE_NOVELTY = 0.2
"""A proposal duplicates a target if less than this fraction of its area lies outside the target."""


class ClassSearch:
    """Runs Algorithm 1 on the reference images. `find_targets` then runs Algorithm 2 on any image.

    Attributes:
        weights: The weight of each of `config.features`.
        threshold: The number of reference images whose selection may change before a search stops.
    """

    def __init__(self, references: Sequence[ImageNode], config: MultiSearchConfig) -> None:
        self._references, self._config = references, config
        self._features = stack_features(references)
        self._is_published = config.search == "published"

        # Algorithm 1: alternate between selecting one proposal per image and fitting the feature weights.
        feature_similarities = compute_edge_similarities(references, self._features, config.features)
        weights = _initialize_weights(len(config.features), config.alpha)
        for _ in range(_MAX_ITERATIONS):
            self.weights = weights
            self._similarities = self._combine_features(feature_similarities)
            self._assignment = self._solve(*self._compute_potentials(references, self._similarities))
            if config.alpha is None:
                weights = self._fit_weights(feature_similarities)
            if np.abs(weights - self.weights).max() < _WEIGHT_TOLERANCE:
                break

        states, fraction = self._assignment.states, config.threshold
        if fraction is None:
            fraction = compute_adaptive_threshold(
                _gather_edges(self._similarities, states, states), len(references)
            )
        self.threshold = fraction * len(references)
        self._verifier = TargetVerifier(references, states, config.features)
        self._is_equivalent = np.stack(
            list(map(self._find_equivalent_states, references, states, strict=True))
        )

    def find_targets(self, node: ImageNode) -> list[tuple[Mask, float]]:
        """Return the atom mask and the confidence of each target of an image, in order of selection."""
        self_index = [i for i, reference in enumerate(self._references) if _is_same_image(node, reference)][
            :1
        ]
        reference_indices = np.delete(np.arange(len(self._references)), self_index)
        unary, pairwise, messages = self._build_query_graph(node, reference_indices)
        first = self._solve(unary, pairwise, messages)
        states = [first.states[-1]]
        if self._config.is_iterative:
            states = self._search_iteratively(node, reference_indices, unary, pairwise, first)
        confidences = self._verifier.compute_confidences(node, states, reference_indices)
        return list(zip(node.masks[states], confidences.tolist(), strict=True))

    def _search_iteratively(
        self, node: ImageNode, reference_indices: Array, unary: Array, pairwise: FloatArray, first: Assignment
    ) -> list[int]:
        """Algorithm 2: exclude the selected proposals and solve again, until too many references change."""
        query_weight = (
            1 if self._is_published else max(1, _QUERY_WEIGHT * len(reference_indices))
        )  # Departure 4
        pairwise[-1] *= query_weight
        pairwise[:, -1] *= query_weight
        query_unary = query_weight * unary[-1]
        selected = [first.states[-1]]
        while True:
            new_atoms = node.masks & ~node.masks[selected].any(0)
            is_eligible = node.is_candidate & new_atoms.any(1)
            if not self._is_published:  # Departure 3
                is_eligible &= self._verifier.verify_regions(node, selected[0], new_atoms)
            if not is_eligible.any():
                return selected
            unary[-1] = np.where(is_eligible, query_unary, -np.inf)
            states = solve_graph(unary, pairwise, first.messages).states
            has_changed = (states != first.states)[:-1]
            if not self._is_published:  # Departure 4
                has_changed &= ~self._is_equivalent[reference_indices, states[:-1]]
            if has_changed.sum() > self.threshold:
                return selected
            selected.append(states[-1])

    def _fit_weights(self, feature_similarities: FloatArray) -> Array:
        """Solve equation 7 for the current selection."""
        states = self._assignment.states
        similarities = _gather_edges(feature_similarities, states, states)
        if self._is_published:
            return fit_feature_weights(similarities)
        # Departure 2. A feature by which backgrounds are as similar as targets is uninformative.
        backgrounds = np.full_like(states, BACKGROUND_ROW)
        forward = _gather_edges(feature_similarities, states, backgrounds)
        backward = _gather_edges(feature_similarities, backgrounds, states)
        weights = fit_feature_weights(similarities - (forward + backward) / 2, _VARIANCE_PENALTY)
        # The optimum tends to set a weight to 0, which loses the distinctions that only that feature makes.
        return (weights + 1 / len(weights)) / 2

    def _find_equivalent_states(self, node: ImageNode, state: int) -> Mask:
        """Return which proposals show the target of `state` again, or another instance of its class."""
        new_atoms, areas = node.masks & ~node.masks[state], node.image.atom_areas
        is_duplicate: Mask = new_atoms @ areas < _MAX_DUPLICATE_NOVELTY * (node.masks @ areas)
        return is_duplicate | self._verifier.verify_regions(node, state, new_atoms)

    def _build_query_graph(
        self, node: ImageNode, reference_indices: Array
    ) -> tuple[Array, FloatArray, FloatArray | None]:
        """Return the potentials and initial messages of the given references, followed by `node`."""
        names, subgraph = self._config.features, np.ix_(reference_indices, reference_indices)
        edges = self._combine_features(compute_edge_similarities([node], self._features, names))[
            0, reference_indices
        ]
        similarities = np.pad(self._similarities[subgraph], ((0, 1), (0, 1), (0, 0), (0, 0)))
        similarities[-1, :-1], similarities[:-1, -1] = edges, edges.swapaxes(1, 2)
        similarities[-1, -1] = self._combine_features(
            compute_edge_similarities([node], node.features, names)
        )[0, 0]
        messages = self._assignment.messages
        if messages is not None:
            messages = np.pad(messages[subgraph], ((0, 1), (0, 1), (0, 0)))
        nodes = [*(self._references[i] for i in reference_indices), node]
        return *self._compute_potentials(nodes, similarities), messages

    def _combine_features(self, feature_similarities: FloatArray) -> FloatArray:
        """Apply equation 5."""
        similarities: FloatArray = np.tensordot(self.weights.astype(np.float32), feature_similarities, 1)
        return similarities

    def _compute_potentials(
        self, nodes: Sequence[ImageNode], similarities: FloatArray
    ) -> tuple[Array, FloatArray]:
        """Return the unary and pairwise terms. The unary term counts once for each edge of a node."""
        degree = 2 if self._config.search == "path" else max(len(nodes) - 1, 1)
        background_similarity = similarities[:, :, :BACKGROUND_ROW, BACKGROUND_ROW].mean(1)
        scores = np.stack([node.objectness for node in nodes]) - _BACKGROUND_PENALTY * background_similarity
        unary = np.where([node.is_candidate for node in nodes], degree * self._config.unary * scores, -np.inf)
        return unary, similarities[:, :, :BACKGROUND_ROW, :BACKGROUND_ROW].copy()

    def _solve(self, unary: Array, pairwise: FloatArray, messages: FloatArray | None = None) -> Assignment:
        if self._config.search == "path":
            return Assignment(solve_chain(unary, pairwise))
        return solve_graph(unary, pairwise, messages)


def compute_adaptive_threshold(similarities: Array, image_count: int) -> float:
    """Return the fraction of images whose selection may change (equations 9 and 10).

    `similarities` holds one value for each pair of targets of the first search.
    """
    value_range = np.ptp(similarities) if len(similarities) else 0
    if not value_range:
        return 0.0
    sigma = np.sqrt(2 * len(similarities) * similarities.var()) / (image_count * value_range)
    return max(0.0, float(1 - np.exp(image_count / 1000 - sigma)))


def _initialize_weights(feature_count: int, alpha: float | None) -> Array:
    if alpha is None:
        return np.full(feature_count, 1 / feature_count)
    return np.array([alpha] + [(1 - alpha) / (feature_count - 1)] * (feature_count - 1))


def _gather_edges(similarities: FloatArray, source_rows: Array, target_rows: Array) -> Array:
    """Return, for each pair of images i < j, the similarity of `source_rows[i]` and `target_rows[j]`."""
    i, j = np.triu_indices(len(source_rows), 1)
    return similarities[..., i, j, source_rows[i], target_rows[j]]


def _is_same_image(first: ImageNode, second: ImageNode) -> bool:
    return np.array_equal(first.features["colour"], second.features["colour"])
