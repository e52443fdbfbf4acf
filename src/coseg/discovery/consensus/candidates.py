"""Candidate regions: the possible objects of each image, before they are clustered across the group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coseg.core.types import FloatArray, Mask
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.prototypes import match_prototype, refine_by_prototype
from coseg.features.deep import l2_normalize
from coseg.solvers.linkage import build_dendrogram

NO_IMAGE_INDEX = -1  # For regions that are never clustered, so that their images are never counted.
_MIN_SEGMENT_FRACTION = 0.2
_MIN_LINKAGE_SIMILARITY = 0.25
_MIN_NEIGHBOR_SIMILARITY = 0.5
_MIN_MATCH_SIMILARITY = 0.62
_MAX_SALIENT_FRACTION_OUTSIDE_CROPS = 0.3

type IndexedCrop = tuple[int, CropFeatures]
"""The index of an image, and one of its crops."""


@dataclass(frozen=True, eq=False)
class CandidateRegion:
    """A possible object.

    Attributes:
        image_index: The index of its image in the sample.
        crop: The crop that contains it.
        patch_clusters: Whether each patch cluster of `crop` belongs to it.
        is_dominant: Whether it is the main object of its image.
    """

    image_index: int
    crop: CropFeatures
    patch_clusters: Mask
    is_dominant: bool = True

    @cached_property
    def embedding(self) -> FloatArray:
        return self.crop.compute_salient_embedding(self.patch_clusters)

    @property
    def patch_mask(self) -> Mask:
        """Whether each patch belongs to the region, (rows, columns)."""
        mask: Mask = self.patch_clusters[self.crop.patch_cluster_map]
        return mask

    @property
    def area(self) -> np.float32:
        """The fraction of the crop that the region covers."""
        return np.float32(self.crop.patch_cluster_areas @ self.patch_clusters)

    def intersect(self, patch_clusters: Mask) -> CandidateRegion:
        return replace(self, patch_clusters=self.patch_clusters & patch_clusters)


def find_candidate_regions(images: Sequence[Sequence[CropFeatures]]) -> list[CandidateRegion]:
    """Find the common or salient regions. Each image is its full-image features, then its detail crops."""
    full_images, detail_crops, small_object_indices = [], [], set()
    for index, (full_image, *crops) in enumerate(images):
        detail_crops += [(index, crop) for crop in crops]
        # An object that is a few patches wide would not cluster with the same object at a larger scale. So
        # the full image is omitted if the detail crops contain most of what is salient in it.
        salient = full_image.is_salient[full_image.patch_cluster_map]
        if full_image.erase_crops(salient, crops).sum() < _MAX_SALIENT_FRACTION_OUTSIDE_CROPS * salient.sum():
            small_object_indices.add(index)
        else:
            full_images.append((index, full_image))
    regions = list(_extract_regions(full_images))
    for region in _extract_regions(detail_crops):
        is_dominant = region.is_dominant and region.image_index in small_object_indices
        regions.append(replace(region, is_dominant=is_dominant))
    return [*regions, *_find_matches_of_pairs(regions, full_images)]


def find_salient_region(crop: CropFeatures) -> CandidateRegion:
    """Find the main object of one crop, without reference to other images."""
    (patch_clusters,) = refine_by_prototype([crop], [_compute_saliency_weights(crop)])
    return CandidateRegion(NO_IMAGE_INDEX, crop, patch_clusters)


def find_matching_regions(
    crops: Sequence[IndexedCrop], prototype: FloatArray, min_similarity: float
) -> list[CandidateRegion]:
    """Find each crop's best match to `prototype`, salient or not, if its cosine exceeds `min_similarity`."""
    weights = match_prototype([crop for _, crop in crops], prototype)
    matches = [
        CandidateRegion(index, crop, weight > 0, is_dominant=False)
        for (index, crop), weight in zip(crops, weights, strict=True)
    ]
    return [match for match in matches if match.embedding @ prototype > min_similarity]


def _find_matches_of_pairs(
    regions: Sequence[CandidateRegion], full_images: Sequence[IndexedCrop]
) -> Iterator[CandidateRegion]:
    """Search the other images for each object that was found exactly twice: it may not be salient there."""
    embeddings = np.stack([region.embedding for region in regions])
    for index, similarity in enumerate(embeddings @ embeddings.T):
        pair = np.flatnonzero(similarity > _MIN_NEIGHBOR_SIMILARITY)
        if (
            len(pair) == 2
            and index == pair[0]
            and similarity[pair[1]] > _MIN_MATCH_SIMILARITY
            and full_images
        ):
            first, second = regions[pair[0]], regions[pair[1]]
            prototype = l2_normalize(first.embedding + second.embedding)
            for match in find_matching_regions(full_images, prototype, _MIN_MATCH_SIMILARITY):
                if match.image_index not in (first.image_index, second.image_index):
                    yield match


def _extract_regions(indexed_crops: Sequence[IndexedCrop]) -> Iterator[CandidateRegion]:
    """Split the common and salient patch clusters of each crop into segments of similar features."""
    crops = [crop for _, crop in indexed_crops]
    weights = [_compute_saliency_weights(crop) for crop in crops]
    matches = refine_by_prototype(crops, weights) if crops else []
    for (image_index, crop), saliency, match in zip(indexed_crops, weights, matches, strict=True):
        indices = np.flatnonzero(match | crop.is_salient)
        features = l2_normalize(crop.patch_cluster_features[indices])
        nodes = build_dendrogram(features @ features.T).split_below(_MIN_LINKAGE_SIMILARITY)
        segments = np.zeros((len(nodes), len(match)), bool)
        for segment, node in zip(segments, nodes, strict=True):
            segment[indices[node.members]] = True
        match_areas, salient_areas = crop.patch_cluster_areas * match, crop.patch_cluster_areas * saliency
        match_fractions = segments @ match_areas / match_areas.sum()
        salient_fractions = segments @ salient_areas / salient_areas.sum()
        for index, segment in enumerate(segments):
            is_dominant = bool(index == match_fractions.argmax())
            if is_dominant or match_fractions[index] > _MIN_SEGMENT_FRACTION:
                yield CandidateRegion(image_index, crop, segment & match, is_dominant)
            elif salient_fractions[index] > _MIN_SEGMENT_FRACTION:
                yield CandidateRegion(image_index, crop, segment, is_dominant=False)


def _compute_saliency_weights(crop: CropFeatures) -> FloatArray:
    return crop.patch_cluster_saliency * crop.is_salient + np.float32(1e-9)
