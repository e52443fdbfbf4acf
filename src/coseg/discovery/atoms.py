"""The proposals of an image and their features, for the methods that select among proposals.

The contours of the proposals partition the image into atoms, each entirely inside or outside every proposal.
Features are stored as sums over atoms, so any union or difference of proposals is described without pixels.
"""

import cv2
import numpy as np

from coseg.core.errors import Option, OptionError
from coseg.core.types import Array, FloatArray, Mask
from coseg.core.validation import check_type
from coseg.discovery.method import Description
from coseg.features.deep import DeepFeatures, PatchFeatures, l2_normalize
from coseg.features.histograms import (
    LAB_BIN_COUNT,
    compute_region_histograms,
    quantize_lab,
    relabel_sequential,
)
from coseg.features.visual_words import VisualVocabulary, compute_gradient_cells
from coseg.io.images import Photo, fit_size
from coseg.networks.preparation import prepare_networks
from coseg.refinement.graph_cut import WORKING_SIDE
from coseg.regions.nms import rank_proposals
from coseg.regions.proposals.source import Source
from coseg.regions.region_set import RegionSet
from coseg.solvers.kmeans import fit_kmeans

_MIN_SALIENT_OBJECTNESS = 0.4
"""The objectness, relative to the image's best, from which a proposal is salient."""


class ProposalMethod:
    """The `describe` step of `MultiSearch` and `Miml`.

    With a `patch_cluster_count`, atoms are also split along that many k-means clusters of the patches, and
    the description includes the image at working size.
    """

    def __init__(
        self, source: Source, deep: DeepFeatures | None, proposal_count: int, patch_cluster_count: int = 0
    ) -> None:
        check_type("source", source, Source)
        if deep is not None and not (callable(deep) and hasattr(deep, "cache_key")):
            raise OptionError("deep", f"must be DeepFeatures, not {type(deep).__name__}.")
        if source.needs_patches and deep is None:
            raise OptionError("deep", t"is required, because this {Option('source')} uses deep features.")
        self._source, self._deep = source, deep
        self._proposal_count, self._patch_cluster_count = proposal_count, patch_cluster_count

    @property
    def cache_key(self) -> str:
        deep_key = self._deep.cache_key if self._deep else "none"
        return (
            f"pool-2-{self._source.cache_key}-{deep_key}-{self._proposal_count}-{self._patch_cluster_count}"
        )

    def prepare_networks(self) -> None:
        prepare_networks(self._deep, self._source)

    def describe(self, photo: Photo) -> Description:
        """Return the atoms, the ranked proposals and the features of an image, for `AtomizedImage`."""
        size = fit_size(photo.size, WORKING_SIDE)
        rgb = photo.pixels(size)
        patches = self._deep(photo) if self._deep else None
        proposals = rank_proposals(self._source.propose(photo, rgb, patches), self._proposal_count)
        atoms: Array = np.zeros(rgb.shape[:2], np.intp)
        if patches and self._patch_cluster_count:
            atoms = _cluster_patches(patches, self._patch_cluster_count, size)
        atoms, atom_count = relabel_sequential(atoms)
        for mask in proposals.masks:
            atoms, atom_count = relabel_sequential(2 * atoms + mask)
        representative_pixels = np.empty(atom_count, np.intp)
        representative_pixels[atoms.ravel()] = np.arange(atoms.size)
        # These keys are stored in the descriptor cache.
        description = {
            "atoms": atoms.astype(np.min_scalar_type(atom_count)),
            "members": proposals.masks.reshape(len(proposals), atoms.size)[:, representative_pixels],
            "objectness": proposals.objectness,
            "colour": compute_region_histograms(atoms, atom_count, quantize_lab(rgb), LAB_BIN_COUNT),
            "cells": compute_gradient_cells(rgb),
        }
        if patches:
            patch_count = patches.saliency.size
            patch_grid = np.arange(patch_count, dtype=np.float32).reshape(patches.saliency.shape)
            patch_indices = cv2.resize(patch_grid, size, interpolation=cv2.INTER_NEAREST_EXACT).astype(
                np.intp
            )
            coverage = compute_region_histograms(atoms, atom_count, patch_indices, patch_count)
            description["deep"] = coverage @ patches.features.reshape(patch_count, -1)
            description["summary"] = patches.cls_embedding
            if patches.attention_qk is not None:
                description["patches"] = patches.features.astype(np.float16)
                description["binding"] = patches.attention_qk.astype(np.float16)
            if self._patch_cluster_count:
                description |= {"rgb": rgb, "saliency": patches.saliency}
        return description


def _cluster_patches(patches: PatchFeatures, cluster_count: int, size: tuple[int, int]) -> Array:
    """Return the k-means cluster of each pixel of an image of `size`."""
    centers = fit_kmeans(patches.features.reshape(patches.saliency.size, -1), cluster_count, iterations=5)
    similarities = np.atleast_3d(cv2.resize(patches.features @ l2_normalize(centers).T, size))
    labels: Array = similarities.argmax(2)
    return labels


class AtomizedImage:
    """A result of `ProposalMethod.describe`, encoded with the group's visual words.

    Its methods take boolean `masks` of shape (count, atom_count).

    Attributes:
        atoms: The atom of each pixel at working size.
        atom_areas: The pixel count of each atom.
        proposals: Masks over the atoms, best first, with objectness relative to the best.
        is_salient: Whether each proposal's objectness is near the best.
        background: The atoms outside all salient proposals.
    """

    def __init__(self, description: Description, vocabulary: VisualVocabulary) -> None:
        self.atoms = description["atoms"]
        self.atom_areas = description["colour"].sum(1)
        objectness = description["objectness"] / description["objectness"].max(initial=1e-9)
        self.proposals = RegionSet(description["members"], objectness, self.atom_areas)
        self.is_salient = objectness >= _MIN_SALIENT_OBJECTNESS
        self.background = ~self.proposals.masks[self.is_salient].any(0)
        self.has_deep_features = "deep" in description
        self.cls_embedding = description.get("summary", np.zeros(0, np.float32))
        self._sums = {name: description[name] for name in ("colour", "deep") if name in description}
        self._sums["words"] = vocabulary.compute_histograms(
            description["cells"], self.atoms, len(self.atom_areas)
        )

    def compute_features(self, masks: Mask) -> dict[str, FloatArray]:
        """Return L1-normalized histograms and L2-normalized deep features, by feature name."""
        weights = masks.astype(np.float32)
        areas = np.maximum(weights @ self.atom_areas, 1)[:, None]
        means = {name: weights @ sums / areas for name, sums in self._sums.items()}
        return {name: l2_normalize(mean) if name == "deep" else mean for name, mean in means.items()}

    def compute_embeddings(self, masks: Mask, histogram_weight: float = 0.05) -> FloatArray:
        """Concatenate all features into unit vectors. `histogram_weight` applies beside deep features."""
        features = self.compute_features(masks)
        histograms: FloatArray = np.sqrt(np.hstack([features["colour"], features["words"]]) / 2)
        if not self.has_deep_features:
            return histograms
        return np.hstack(
            [(1 - histogram_weight) ** 0.5 * features["deep"], histogram_weight**0.5 * histograms]
        )

    def compute_border_ratios(self, masks: Mask) -> Array:
        """Return each mask's fraction of the image border, divided by its fraction of the area."""
        border = np.concatenate([self.atoms[0], self.atoms[-1], self.atoms[:, 0], self.atoms[:, -1]])
        ratios: Array = masks[:, border].mean(1) * self.atom_areas.sum() / (masks @ self.atom_areas)
        return ratios
