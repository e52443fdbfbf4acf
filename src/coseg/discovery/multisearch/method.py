"""The `multisearch` method: find the classes, search the images for each, and render the selection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from coseg.core.errors import Option, OptionError
from coseg.core.segmentation import Segmentation
from coseg.core.types import Array, Mask
from coseg.discovery.atoms import AtomizedImage, ProposalMethod
from coseg.discovery.method import Description
from coseg.discovery.multisearch.config import MultiSearchConfig
from coseg.discovery.multisearch.graph import ImageNode
from coseg.discovery.multisearch.search import ClassSearch
from coseg.discovery.prototypes import MAX_DISJOINT_CONTAINMENT, SAMPLE_SIZE, Prototypes, fit_prototypes
from coseg.discovery.rendering import AtomScores, render_segmentation
from coseg.features.deep import DeepFeatures
from coseg.features.visual_words import VisualVocabulary
from coseg.io.images import Photo
from coseg.regions.proposals.source import Source

_MAX_REFERENCES = 48


class MultiSearch(ProposalMethod):
    """Li, Zhang and Tao, "Unsupervised Co-segmentation for Indefinite Number of Common Foreground Objects".

    Algorithm 1 selects one proposal per image to maximize the sum of pairwise similarities. Algorithm 2 then
    searches each image again without its selected proposals, until the selection of other images changes.

    Departures from the paper (IEEE TIP 2016):
        1. An image is searched against at most 48 reference images, which keeps the time linear and the
           threshold positive.
        2. A feature is weighted by how much more similar it rates two targets than a target and a
           background, with lambda 5 instead of 100, and the result is averaged with uniform weights.
        3. The area that a further proposal adds must be more similar to the targets than to the backgrounds.
        4. In further searches, the image has half the total weight of the references, and a reference that
           switches to a second target does not count as changed.
        5. The selected proposals are refined to pixels and, with deep features, split into instances.

    Args:
        source: The proposal generator.
        deep: Required if `source` or `features` use deep features. If given, it also separates the classes.
        **options: The fields of `MultiSearchConfig`: `classes`, `proposal_count`, `features`, `alpha`,
            `threshold`, `search` and `unary`. None selects the default.

    Raises:
        OptionError: An option is invalid, or `deep` is required but missing.
    """

    def __init__(self, source: Source, deep: DeepFeatures | None = None, **options: Any) -> None:
        self.config = MultiSearchConfig.from_options(options)
        if "deep" in self.config.features and deep is None:
            raise OptionError("deep", t"is required, because {Option('features')} includes 'deep'.")
        super().__init__(source, deep, self.config.proposal_count)
        self.sample_size = _MAX_REFERENCES if self.config.classes == 1 else SAMPLE_SIZE

    def learn(self, sample: Sequence[Description]) -> MultiSearchModel:
        """Find the classes of `sample`, and run Algorithm 1 on the images that contain each."""
        config = self.config
        vocabulary = VisualVocabulary([description["cells"] for description in sample])
        images = [AtomizedImage(description, vocabulary) for description in sample]
        prototypes = None if config.classes == 1 else fit_prototypes(images, config.classes)
        image_nodes = [_create_nodes(image, prototypes, config.proposal_count) for image in images]
        searches = {}
        for cluster in sorted({cluster for nodes in image_nodes for cluster in nodes}):
            members = [nodes[cluster] for nodes in image_nodes if cluster in nodes]
            indices = np.linspace(0, len(members) - 1, min(len(members), _MAX_REFERENCES)).round().astype(int)
            searches[cluster] = ClassSearch([members[i] for i in indices], config)
        return MultiSearchModel(config, vocabulary, prototypes, searches)


class SelectedObject(NamedTuple):
    class_id: int
    atom_mask: Mask
    confidence: float


@dataclass(frozen=True, eq=False)
class MultiSearchModel:
    """The result of `MultiSearch.learn`. `searches` is keyed by cluster index, in the order of class ids."""

    config: MultiSearchConfig
    vocabulary: VisualVocabulary
    prototypes: Prototypes | None
    searches: Mapping[int, ClassSearch]

    @property
    def class_count(self) -> int:
        return len(self.searches)

    @property
    def feature_weights(self) -> Mapping[str, float]:
        weights = [search.weights for search in self.searches.values()] or [
            np.ones(len(self.config.features))
        ]
        totals = np.sum(weights, axis=0)
        return dict(zip(self.config.features, (totals / totals.sum()).tolist(), strict=True))

    def segment(self, photo: Photo, description: Description) -> Segmentation:
        """See `Learned.segment`."""
        image = AtomizedImage(description, self.vocabulary)
        # Where objects of two classes overlap, the smaller one takes the atoms.
        objects = sorted(
            self.select_objects(image), key=lambda selected: -(selected.atom_mask @ image.atom_areas)
        )
        labels = np.zeros(len(image.atom_areas), np.intp)
        for label, selected in enumerate(objects, 1):
            labels[selected.atom_mask] = label
        layers = [
            AtomScores(
                selected.class_id, np.where(labels == label, 1, -1), np.full(len(labels), selected.confidence)
            )
            for label, selected in enumerate(objects, 1)
        ]
        empty_confidence = 0 if self.prototypes is None else self.prototypes.compute_empty_confidence(image)
        return render_segmentation(photo, description, layers, empty_confidence)

    def select_objects(self, image: AtomizedImage) -> list[SelectedObject]:
        """Run Algorithm 2 for each class that `image` contains."""
        nodes = _create_nodes(image, self.prototypes, self.config.proposal_count)
        return [
            SelectedObject(class_id, *target)
            for class_id, (cluster, search) in enumerate(self.searches.items(), 1)
            if cluster in nodes
            for target in _merge_targets(search.find_targets(nodes[cluster]), image.atom_areas)
        ]


def _create_nodes(
    image: AtomizedImage, prototypes: Prototypes | None, state_count: int
) -> dict[int, ImageNode]:
    """Return a node for each cluster that contains a salient proposal of `image`."""
    if prototypes is None:
        membership = np.ones((1, len(image.proposals)), bool)
    else:
        membership = prototypes.compute_margins(image.compute_embeddings(image.proposals.masks)).T > 0
    return {
        cluster: ImageNode(image, is_member, state_count)
        for cluster, is_member in enumerate(membership)
        if (is_member & image.is_salient).any()
    }


def _merge_targets(targets: Sequence[tuple[Mask, float]], atom_areas: Array) -> list[tuple[Mask, float]]:
    """Unite the targets that overlap into one object, which keeps the confidence of the earliest."""
    objects: list[tuple[Mask, float]] = []
    for mask, confidence in targets:
        for index, (earlier_mask, earlier_confidence) in enumerate(objects):
            smaller_area = min(earlier_mask @ atom_areas, mask @ atom_areas)
            if (earlier_mask & mask) @ atom_areas > MAX_DISJOINT_CONTAINMENT * smaller_area:
                objects[index] = earlier_mask | mask, earlier_confidence
                break
        else:
            objects.append((mask, confidence))
    return objects
