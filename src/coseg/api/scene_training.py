"""`coseg.scene.train`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coseg.api.destinations import validate_output_files
from coseg.api.running import resolve_model_name
from coseg.core.constants import Device
from coseg.core.errors import InputError, Option, OptionError
from coseg.core.executor import create_executor
from coseg.core.progress import OPENING, ProgressCallback, ProgressTracker
from coseg.core.rle import RunLengthMap
from coseg.core.text import escape_unprintable, format_count
from coseg.core.validation import validate_arguments
from coseg.io.files import PathInput
from coseg.io.images import ImageInput
from coseg.io.masks import MaskSource
from coseg.io.pairing import Masks, get_mask_directory, pair_masks_by_name, pair_masks_by_position
from coseg.pipeline.inputs import ImageCollection, InputImage, collect_inputs
from coseg.scenes.features import SceneFeatureExtractor
from coseg.scenes.inputs import read_classes, read_grammar, read_training_mask
from coseg.scenes.model import SceneModel
from coseg.scenes.training import train_model
from coseg.storage.layout import resolve_mask_directory


@dataclass(frozen=True, eq=False)
class Training:
    """The result of `coseg.scene.train`.

    Attributes:
        model: The trained model, which `coseg.scene.parse` accepts.
        photo_count: The number of images that it was trained on.
        notes: Warnings for the user, such as skipped files.
    """

    model: SceneModel
    photo_count: int
    notes: tuple[str, ...]

    def as_dict(self) -> Mapping[str, object]:
        """Return what `coseg scene train --json` prints."""
        return {
            "classes": list(self.model.names),
            "photos": self.photo_count,
            "weights": self.model.term_weights,
            "notes": list(self.notes),
        }


@validate_arguments
def train(
    photos: ImageCollection,
    masks: Masks,
    out: PathInput | None = None,
    *,
    classes: PathInput | Sequence[str],
    grammar: PathInput | None = None,
    deep: bool = True,
    model: PathInput | None = None,
    workers: int | None = None,
    device: Device = "auto",
    progress: ProgressCallback | None = None,
) -> Training:
    """Train a scene parser on one or more labeled images. The result is deterministic.

    Args:
        photos: A directory, one image or several. An image is a path, a PIL image or an RGB array.
        masks: A directory, matched to the images by name, or one mask per image in order. A mask has the
            size of its image. Ids 0 and 255, and black and white, are unlabeled.
        out: The model file to write.
        classes: A file with one name per line, or a list of names, for ids from 1. For color masks, each
            name is followed by its color: `table #8b4513`.
        grammar: A TOML file, or `indoor` for the built-in grammar. Without it, classes have no hierarchy.
        deep: Whether to use DINOv2 features. Without them no network is needed.
        model: The hub id or local directory of a DINOv2 model that replaces the two default ones.
        workers: The number of images to process in parallel; one per core by default.
        device: Where the networks run, as for `coseg.run`.
        progress: Called with a stage's name, its finished image count and its total.

    Returns:
        The model, and notes on skipped images and classes.

    Raises:
        InputError: An argument, the class list, the grammar or a mask is invalid.
        ModelError: A network's weights are unavailable.
    """
    if not deep and (model or device not in ("auto", "cpu")):
        raise OptionError("model" if model else "device", t"has no effect with {Option('deep', False)}.")
    class_list = read_classes(classes)
    parsed_grammar = read_grammar(grammar, class_list.names)
    excluded = [os.fspath(masks)] if isinstance(masks, str | os.PathLike) else []
    images, skipped = collect_inputs(photos, None, excluded)
    pairs, notes = _pair_images(images, masks)
    notes += [f"Skipped {file.name}: {file.cause}." for file in skipped]
    inputs = [classes, grammar, *(image.source for image in images), *(mask for _, mask in pairs)]
    files = validate_output_files({"out": out}, inputs, {})
    extractor = SceneFeatureExtractor(resolve_model_name(model or None), device) if deep else None
    tracker = ProgressTracker(progress)

    def read_example(pair: tuple[InputImage, MaskSource]) -> tuple[ImageInput, RunLengthMap]:
        image, mask = pair
        return image.source, read_training_mask(image.source, image.name, mask, class_list)

    with create_executor(workers) as executor:
        # Every mask is validated before feature extraction, which is slow.
        results = tracker.track(OPENING, executor.map(read_example, pairs), len(pairs))
        examples = [(source, mask) for source, mask in results if np.count_nonzero(mask.decode()) > 1]
        if not examples:
            raise InputError("The masks have no labels: 0 and 255 are unlabeled, and class ids start at 1.")
        trained = train_model(examples, class_list.names, parsed_grammar, extractor, executor, tracker)
    if len(examples) < len(pairs):
        notes.append(f"Skipped {format_count(len(pairs) - len(examples), 'image')} with no labels.")
    if unseen := trained.unseen_classes:
        notes.append(f"No mask contains these classes, so they will not be predicted: {', '.join(unseen)}.")
    if grammar is not None and (
        flat := [name for name in trained.names if not parsed_grammar.get_layer(name)]
    ):
        notes.append(f"The grammar lacks these classes, so they have no hierarchy: {', '.join(flat)}.")
    if files:
        trained.save(files["out"])
    return Training(trained, len(examples), tuple(notes))


def _pair_images(
    images: Sequence[InputImage], masks: Masks
) -> tuple[list[tuple[InputImage, MaskSource]], list[str]]:
    """Return the pairs, and notes on the unmatched images and masks."""
    if (directory := get_mask_directory(masks)) is None:
        return pair_masks_by_position(images, masks), []
    paths, unmatched = pair_masks_by_name(
        resolve_mask_directory(directory), {image.name: image.path for image in images}
    )
    if not paths:
        raise InputError(
            f"No mask in {escape_unprintable(directory)} matches an image. Name a/b.jpg's mask a/b.png."
        )
    unmasked = [image.name for image in images if image.name not in paths]
    notes = [
        f"Skipped {format_count(len(names), noun)} with no {missing}, such as {names[0]}."
        for names, noun, missing in ((unmasked, "image", "mask"), (unmatched, "mask", "image"))
        if names
    ]
    return [(image, paths[image.name]) for image in images if image.name in paths], notes
