"""Synthetic patch features for testing the consensus method without a network."""

import string
from dataclasses import dataclass

import numpy as np

from coseg.core.box import Box
from coseg.discovery.consensus.annotation import CropAnnotation
from coseg.discovery.consensus.candidates import CandidateRegion
from coseg.discovery.consensus.crop_features import CropFeatures
from coseg.discovery.consensus.instances import CropInstances
from coseg.discovery.consensus.unsupervised import discover_classes
from coseg.features.deep import PatchFeatures, l2_normalize
from coseg.refinement.graph_cut import refine_labels

GRID_SHAPE = 12, 18
PATCH_SIDE = 10
EMBEDDING_DIM = 48
SLOTS = [Box(1, 3, 4, 6), Box(7, 3, 4, 6), Box(13, 3, 4, 6)]
COLORS = {"r": (220, 30, 30), "b": (20, 40, 220), "y": (230, 220, 40), "w": (240, 240, 240)}
TEAMS = ["ar ab", "ab ar", "ar", "ar ar ab", "ar ay", "ab ar", "ar", "ar ab"]


@dataclass
class Shape:
    """A rectangle of patches. Shapes with the same `instance_id`, from 1 to 3, attend to each other."""

    box: Box
    feature: np.ndarray
    saliency: float = 0.9
    color: tuple[int, int, int] = COLORS["y"]
    instance_id: int = 1


def make_feature(**weights):
    """Return a unit vector with these weights on the orthogonal axes `a` to `t`."""
    feature = np.zeros(EMBEDDING_DIM)
    for letter, weight in weights.items():
        feature[string.ascii_lowercase.index(letter)] = weight
    return feature / np.linalg.norm(feature)


def render_crop(seed, shapes, background_color=None, background_feature=None):
    """Return noisy features of `shapes` on a background whose color and feature depend on `seed`."""
    rng = np.random.default_rng(seed)
    ids = np.zeros(GRID_SHAPE, int)
    for index, shape in enumerate(shapes, start=1):
        ids[shape.box.slices] = index
    if background_feature is None:
        background_feature = np.eye(EMBEDDING_DIM)[20 + seed % 20]
    means = np.array([background_feature, *(shape.feature for shape in shapes)])
    features = (means + rng.normal(0, 0.04, means.shape))[ids]
    features = l2_normalize(features + rng.normal(0, 0.02, features.shape))
    saliency = np.array([0, *(shape.saliency for shape in shapes)])[ids] + 0.1 * rng.random(GRID_SHAPE)
    instance_ids = np.array([0, *(shape.instance_id for shape in shapes)])[ids]
    attention_qk = np.tile(4 * np.eye(4, dtype=np.float32)[instance_ids.ravel()][:, None, None], (1, 2, 1, 1))
    cls_embedding = l2_normalize(means[min(1, len(shapes))])
    patches = PatchFeatures(features, saliency.astype(np.float32), cls_embedding, attention_qk)

    background_color = background_color or (60 + 90 * (seed % 3), 60 + 170 * (seed % 2), 110)
    colors = np.array([background_color, *(shape.color for shape in shapes)])
    pixel_ids = np.kron(ids, np.ones((PATCH_SIDE, PATCH_SIDE), int))
    shading = np.kron(rng.uniform(0.6, 1, (6, 9, 1)), np.ones((20, 20, 1)))
    rgb = (colors[pixel_ids] * np.where(pixel_ids[..., None], shading, 1)).astype(np.uint8)
    return CropFeatures.from_patch_features(Box.from_size(rgb.shape[1::-1]), rgb, patches)


def make_crops(*specs, **options):
    """Return a crop per spec, such as "ar B": a word for the object in each of up to three slots.

    The first letter is the object's feature, in upper case if it is not salient. The second is its color.
    """
    crops = []
    for seed, spec in enumerate(specs):
        shapes = [
            Shape(
                SLOTS[slot],
                make_feature(**{word[0].lower(): 1}),
                0.9 * word[0].islower(),
                COLORS[word[1:] or "y"],
                slot + 1,
            )
            for slot, word in enumerate(spec.split())
        ]
        crops.append(render_crop(seed, shapes, **options))
    return crops


def make_region(crop, *boxes, image_index=0):
    """Return the region of the patch clusters in `boxes`."""
    mask = np.zeros(GRID_SHAPE)
    for box in boxes:
        mask[box.slices] = 1
    return CandidateRegion(image_index, crop, crop.pool_patches(mask) > 0.5)


def measure_coverage(region, box):
    return region.patch_mask[box.slices].mean()


def discover(crops, class_count=None, backbone=None):
    return discover_classes([[crop] for crop in crops], class_count, backbone)


def predict_slots(model, crops):
    """Return, for each crop, the class ids at the centers of the three slots, such as "102"."""
    rows = []
    for crop in crops:
        label_map = refine_labels(crop.rgb, model.predict(crop).scores)
        instances = CropInstances.split_label_map(crop, label_map, bool(model.color_subclasses))
        class_ids = np.insert(model.classify_instances(instances), 0, 0)
        rows.append("".join(map(str, class_ids[instances.instance_map[60, 30::60]])))
    return rows


def annotate_slots(crop, *labels, background=0):
    label_map = np.full(crop.rgb.shape[:2], background, np.uint8)
    for box, label in zip(SLOTS, labels, strict=False):
        label_map[Box(*(PATCH_SIDE * value for value in box)).slices] = label
    return CropAnnotation.from_label_map(crop, label_map)
