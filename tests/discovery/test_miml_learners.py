import numpy as np
import pytest

from coseg.discovery.miml.annotation import LabelPropagator
from coseg.discovery.miml.bags import Bag, Bags
from coseg.discovery.miml.learners import LEARNERS
from coseg.discovery.prototypes import Prototypes
from coseg.features.deep import l2_normalize
from coseg.regions.region_set import RegionSet


def sample_regions(labels, rng):
    return l2_normalize(np.eye(8)[labels] + rng.normal(0, 0.08, (len(labels), 8)))


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_learner_labels_regions_from_bag_labels(learner):
    rng, bags = np.random.default_rng(0), []
    for bag_labels in [[1], [2], [1, 2], []] * 6:
        labels = np.repeat([0, *bag_labels], 6)
        prior = np.tile(np.isin(range(3), labels) / (len(bag_labels) + 1), (len(labels), 1))
        weights = np.full(len(labels), 1 / len(labels), np.float32)
        bags.append(Bag(sample_regions(labels, rng), weights, prior.astype(np.float32)))
    expected = np.repeat([0, 1, 2], 20)
    assert learner(Bags(bags))(sample_regions(expected, rng)).argmax(1).tolist() == expected.tolist()


def test_posterior_assigns_each_bag_label_and_no_other():
    bags = Bags([Bag(np.zeros((3, 2)), np.ones(3), np.tile([0.5, 0.5, 0], (3, 1)))])
    posterior = bags.compute_posterior(np.array([[0.9, 0.1, 0], [0.7, 0.3, 0], [0.1, 0, 0.9]]))
    assert posterior.argmax(1).tolist() == [0, 1, 0]
    assert not posterior[:, 2].any()


class SingleObjectImage:
    """A stub of `AtomizedImage` whose only proposal has a 2-D embedding at the given angle."""

    has_deep_features = True
    proposals = RegionSet(np.ones((1, 1), bool), np.ones(1, np.float32))
    is_salient = np.ones(1, bool)

    def __init__(self, degrees):
        self.embedding = np.array([[np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]], np.float32)

    def compute_embeddings(self, masks):
        return self.embedding


def test_labels_propagate_along_neighbor_chain_but_not_to_outlier():
    images = [SingleObjectImage(degrees) for degrees in (0, 10, 30, 50, 70, 180)]
    prototypes = Prototypes(np.array([[1, 0]], np.float32), np.array([0.8], np.float32))
    propagator = LabelPropagator(images, prototypes)
    assert [propagator.annotate_image(image).item() for image in images] == [True] * 5 + [False]
