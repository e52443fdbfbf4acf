"""The iterative parser of "Indoor Scene Understanding via Parse Graphs", a project journal of 2012.

Each iteration labels the clusters with the CRF, merges small or similar clusters, splits uncertain ones, and
assigns each superpixel to the cluster that minimizes d / (1 + c lambda). Here d is the k-means distance, and
lambda is the probability that the superpixel and the cluster have the same class.

Departures from the journal: superpixels replace pixels and their windows; k-means uses position and deep
features in addition to color; and each superpixel also receives the messages to its cluster.
"""

from dataclasses import dataclass, replace

import numpy as np

from coseg.core.constants import DEFAULT_SCENE_CLUSTERS, SceneStart, SceneStep
from coseg.core.types import Array, FloatArray
from coseg.scenes.crf import MIN_LOGIT, PAIRWISE_TERMS, TERMS
from coseg.scenes.evidence import Evidence
from coseg.scenes.initialization import cluster_by_graph, cluster_by_kmeans, cluster_by_mean_shift
from coseg.scenes.model import SceneModel
from coseg.scenes.superpixels import Segments
from coseg.solvers.kmeans import compute_squared_distances
from coseg.solvers.softmax import softmax

_MAX_ITERATIONS = 5
_GUIDANCE_WEIGHT = 100.0
_CONVERGED_FRACTION = 0.005
_MIN_CLUSTER_SIZE = 3
_MAX_MERGE_SQUARED_DISTANCE = 1.0
_MIN_SPLIT_UNCERTAINTY = 0.03
_MIN_SPLIT_CONTEXT_LOGIT = -0.5
_MAX_SPLITS_PER_ITERATION = 8


@dataclass(frozen=True)
class ParseConfig:
    start: SceneStart = "kmeans"
    n_clusters: int = DEFAULT_SCENE_CLUSTERS
    disabled_steps: tuple[SceneStep, ...] = ()


@dataclass(frozen=True, eq=False)
class ParseState:
    segments: Segments
    beliefs: FloatArray
    """Each segment's class probabilities."""
    pairwise_logits: FloatArray
    """The part of each segment's logits that comes from its neighbors."""


def parse_superpixels(model: SceneModel, evidence: Evidence, config: ParseConfig) -> ParseState:
    disabled_terms = [*(PAIRWISE_TERMS if "bigrams" in config.disabled_steps else ()), *config.disabled_steps]
    model = replace(model, weights=model.weights * np.isin(TERMS, disabled_terms, invert=True))
    unary_logits, embeddings = evidence.compute_superpixel_logits(model), evidence.embeddings
    guidance_weight = 0 if "guidance" in config.disabled_steps else _GUIDANCE_WEIGHT
    state = _label_clusters(model, evidence, _initialize_clusters(evidence, config))
    for _ in range(_MAX_ITERATIONS):
        probabilities = softmax(unary_logits + state.pairwise_logits[state.segments.assignments], MIN_LOGIT)
        previous_count = state.segments.count
        if "split-merge" not in config.disabled_steps:
            assignments = split_clusters(merge_clusters(state, embeddings), state, probabilities)
            state = _label_clusters(model, evidence, assignments)
        distances = np.sqrt(compute_squared_distances(embeddings, state.segments.average_values(embeddings)))
        assignments = (distances / (1 + guidance_weight * (probabilities @ state.beliefs.T))).argmin(axis=1)
        changed_fraction = np.mean(assignments != state.segments.assignments)
        has_converged = changed_fraction < _CONVERGED_FRACTION and state.segments.count == previous_count
        state = _label_clusters(model, evidence, assignments)
        if has_converged:
            break
    return state


def merge_clusters(state: ParseState, embeddings: FloatArray) -> Array:
    """Return assignments in which small clusters, and similar ones of equal class, have joined a neighbor."""
    segments, labels = state.segments, state.beliefs.argmax(axis=1)
    centers = segments.average_values(embeddings)
    distances = np.where(segments.adjacency > 0, compute_squared_distances(centers, centers), np.inf)
    is_small = np.bincount(segments.assignments) < _MIN_CLUSTER_SIZE
    is_dissimilar = (labels[:, None] != labels) | (distances > _MAX_MERGE_SQUARED_DISTANCE)
    distances[~is_small[:, None] & is_dissimilar] = np.inf
    targets, is_target = np.arange(segments.count), np.zeros(segments.count, bool)
    for source in np.argsort(segments.areas, kind="stable"):
        target = distances[source].argmin()
        if np.isfinite(distances[source, target]) and not is_target[source] and targets[target] == target:
            targets[source], is_target[target] = target, True
    return targets[segments.assignments]


def split_clusters(assignments: Array, state: ParseState, probabilities: FloatArray) -> Array:
    """Split off the superpixels of an uncertain cluster whose most probable class is absent nearby.

    The cluster's pairwise logits must not be strongly against that class.
    """
    segments, labels = state.segments, state.beliefs.argmax(axis=1)
    one_hot = np.eye(probabilities.shape[1], dtype=np.float32)
    is_nearby = one_hot[labels] + segments.adjacency @ one_hot[labels] > 0
    uncertainty = 1 - segments.average_values(probabilities)[np.arange(segments.count), labels, None]
    superpixel_labels = probabilities.argmax(axis=1)
    votes = segments.sum_values(one_hot[superpixel_labels])
    context_logits = state.pairwise_logits - state.pairwise_logits.mean(axis=1, keepdims=True)
    is_candidate = ~is_nearby & (context_logits > _MIN_SPLIT_CONTEXT_LOGIT) & (votes >= _MIN_CLUSTER_SIZE)
    is_candidate &= uncertainty > _MIN_SPLIT_UNCERTAINTY
    priorities = is_candidate * uncertainty * votes * np.exp(context_logits)
    ranking = np.argsort(-priorities, None, kind="stable")[:_MAX_SPLITS_PER_ITERATION]
    assignments = assignments.copy()
    for new_cluster, flat_index in enumerate(ranking, segments.count):
        cluster, label = np.unravel_index(flat_index, priorities.shape)
        if is_candidate[cluster, label]:
            assignments[(segments.assignments == cluster) & (superpixel_labels == label)] = new_cluster
    return assignments


def _initialize_clusters(evidence: Evidence, config: ParseConfig) -> Array:
    if config.start == "graph":
        return cluster_by_graph(evidence.superpixels, config.n_clusters)
    cluster = cluster_by_kmeans if config.start == "kmeans" else cluster_by_mean_shift
    return cluster(evidence.embeddings, config.n_clusters)


def _label_clusters(model: SceneModel, evidence: Evidence, assignments: Array) -> ParseState:
    segments = Segments(evidence.superpixels, assignments)
    crf = evidence.build_crf(model, segments)
    beliefs = crf.infer_beliefs(model.weights)
    return ParseState(segments, beliefs, crf.compute_pairwise_logits(model.weights, beliefs))
