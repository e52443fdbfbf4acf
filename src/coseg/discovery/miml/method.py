"""The `miml` method: find the classes, annotate the images, fit the ensemble, and label the pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coseg.core.errors import OptionError
from coseg.core.segmentation import Segmentation
from coseg.discovery.atoms import AtomizedImage, ProposalMethod
from coseg.discovery.method import Description
from coseg.discovery.miml.annotation import LabelPropagator
from coseg.discovery.miml.bags import HISTOGRAM_WEIGHT, Bag, Bags
from coseg.discovery.miml.config import MimlConfig
from coseg.discovery.miml.cooccurrence import ClusterSplit, split_clusters
from coseg.discovery.miml.learners import RegionPredictor
from coseg.discovery.prototypes import SAMPLE_SIZE, Prototypes, fit_prototypes
from coseg.discovery.rendering import AtomScores, render_segmentation
from coseg.features.deep import DeepFeatures
from coseg.features.visual_words import VisualVocabulary
from coseg.io.images import Photo
from coseg.regions.proposals.source import Source

_FOLD_COUNT = 3
_PATCH_CLUSTER_COUNT = 16


class Miml(ProposalMethod):
    """Co-segmentation after "Saliency based multiple object cosegmentation by ensemble MIML learning".

    1. Salient proposals, described by deep features, color and visual words, are clustered by SPAP. The
       clusters that recur across images are the classes.
    2. An image is labeled with the classes of its salient proposals; label propagation decides the
       ambiguous ones.
    3. Each image is a bag of regions with those labels. Every learner is fitted to three subsets of the
       bags, and the mean of their probabilities is refined to pixels.

    Departures: only the paper's abstract and its appendix on SPAP were available, so the features, the
    propagation and the learners are this package's own. SPAP runs twice, on unit vectors, with sigma 0.4 and
    0.35 instead of 1. Similar clusters are merged, and a cluster of two co-occurring classes is split.

    Args:
        source: The proposal generator.
        deep: The deep feature extractor.
        **options: The fields of `MimlConfig`: `classes`, `proposal_count`, `learners` and `clustering`.
            None selects the default.

    Raises:
        OptionError: An argument is invalid.
    """

    sample_size = SAMPLE_SIZE
    _deep: DeepFeatures

    def __init__(self, source: Source, deep: DeepFeatures, **options: Any) -> None:
        if deep is None:
            raise OptionError("deep", "must be DeepFeatures, not None.")
        self.config = MimlConfig.from_options(options)
        super().__init__(source, deep, self.config.proposal_count, _PATCH_CLUSTER_COUNT)

    def learn(self, sample: Sequence[Description]) -> MimlModel:
        """Find the classes of `sample`, and fit the ensemble to them."""
        config = self.config
        vocabulary = VisualVocabulary([description["cells"] for description in sample])
        images = [AtomizedImage(description, vocabulary) for description in sample]

        # Step 1: classes.
        prototypes = fit_prototypes(images, None, config.clustering)
        split = split_clusters(prototypes, images, sample, self._deep)
        if config.classes not in (None, len(split.cluster_indices)):
            prototypes = fit_prototypes(images, config.classes, config.clustering)
            split = ClusterSplit(list(range(len(prototypes))), prototypes.centroids)

        # Step 2: annotation.
        propagator = LabelPropagator(images, prototypes)
        bags = [_create_bag(image, propagator, split) for image in images]

        # Step 3: the ensemble.
        subsets = _create_training_subsets(bags) if len(prototypes) else []
        predictors = [fit(subset) for subset in subsets for fit in config.learners]
        return MimlModel(vocabulary, prototypes, split, propagator, predictors)


@dataclass(frozen=True, eq=False)
class MimlModel:
    """The result of `Miml.learn`."""

    vocabulary: VisualVocabulary
    prototypes: Prototypes
    split: ClusterSplit
    propagator: LabelPropagator
    predictors: Sequence[RegionPredictor]

    @property
    def class_count(self) -> int:
        return len(self.split.cluster_indices)

    @property
    def feature_weights(self) -> Mapping[str, float]:
        return {"deep": 1 - HISTOGRAM_WEIGHT, "colour": HISTOGRAM_WEIGHT / 2, "words": HISTOGRAM_WEIGHT / 2}

    def segment(self, photo: Photo, description: Description) -> Segmentation:
        """See `Learned.segment`."""
        image = AtomizedImage(description, self.vocabulary)
        bag = _create_bag(image, self.propagator, self.split)
        labels = np.flatnonzero(bag.prior.any(0))
        layers = []
        if len(labels) > 1:
            scores = (
                np.mean([predict(bag.regions) for predict in self.predictors], axis=0)[:, labels].T + 1e-6
            )
            background, *class_probabilities = scores / scores.sum(0)
            layers = [
                AtomScores(int(class_id), probabilities - background, probabilities)
                for class_id, probabilities in zip(labels[1:], class_probabilities, strict=True)
            ]
        return render_segmentation(
            photo, description, layers, self.prototypes.compute_empty_confidence(image)
        )


def _create_bag(image: AtomizedImage, propagator: LabelPropagator, split: ClusterSplit) -> Bag:
    return Bag.from_image(image, split.assign_classes(image, propagator.annotate_image(image)))


def _create_training_subsets(bags: list[Bag]) -> list[Bags]:
    """Leave out each fold in turn. The folds are stratified by label set, so rare classes stay in all."""
    bags = sorted(bags, key=lambda bag: bag.prior.any(0).tolist())
    subsets = ([bag for i, bag in enumerate(bags) if i % _FOLD_COUNT != fold] for fold in range(_FOLD_COUNT))
    return [Bags(subset) for subset in subsets if subset]
