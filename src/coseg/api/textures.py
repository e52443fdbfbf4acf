"""`coseg.texture`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from coseg.api.destinations import validate_output_files
from coseg.api.running import parse_list, run
from coseg.core.atomic import write_durably
from coseg.core.box import Box
from coseg.core.constants import Device, TextureMethod
from coseg.core.errors import InputError, Option, OptionError
from coseg.core.executor import limit_native_threads
from coseg.core.progress import ProgressCallback
from coseg.core.text import escape_unprintable, is_valid_class_name
from coseg.core.validation import validate_arguments
from coseg.interactive.validation import validate_box, validate_label
from coseg.io.directories import IMAGE_SUFFIXES
from coseg.io.files import PathInput
from coseg.io.images import ImageInput, Photo
from coseg.io.masks import MaskSource, encode_mask
from coseg.pipeline.inputs import ImageCollection
from coseg.storage.results import Run
from coseg.textures.inputs import SampleSource, list_class_images, read_annotated_samples, read_image_samples
from coseg.textures.model import TextureModel
from coseg.textures.preset import TexturePreset
from coseg.textures.samples import validate_sample_size

_MAX_SMOOTHNESS = 100


@validate_arguments
def texture(
    photos: ImageCollection,
    out: PathInput | None = None,
    *,
    samples: SampleSource | None = None,
    boxes: Sequence[Sequence[float]] = (),
    scribbles: MaskSource | None = None,
    model: PathInput | None = None,
    save_model: PathInput | None = None,
    method: TextureMethod | None = None,
    smoothness: float = 1.0,
    names: str | Sequence[str] = (),
    network: PathInput | None = None,
    workers: int | None = None,
    device: Device = "auto",
    progress: ProgressCallback | None = None,
) -> Run:
    """Assign every pixel the class of the sample whose texture it has.

    The classes come from one source: `samples`, `model`, or annotations (`boxes`, `scribbles` or both).

    Args:
        photos: A directory, one image or several, as for `coseg.run`.
        out: For one image, a PNG file for its mask. Otherwise an output directory, as for `coseg.run`.
        samples: A directory with an image or a subdirectory per class, a list with an image per class, or a
            mapping from class names to an image or a list of images. Class ids start at 1.
        boxes: Samples on the single input image: x, y, width, height and optionally a class id, which
            defaults to the box's position in the list, from 1.
        scribbles: Strokes on the single input image, in any form that `coseg.cut` reads.
        model: A file that `save_model` wrote.
        save_model: The file to write the fitted model to.
        method: `auto` (the default), or `texton`, which needs no network.
        smoothness: From 0 to 100. Below 1 keeps smaller regions and finer contours; above 1 gives fewer,
            larger regions.
        names: Class names in the order of the class ids, which replace the names of the samples.
        network: For `auto`: the hub id or local directory of a DINOv2 model.
        workers: The number of images to process in parallel; one per core by default.
        device: For `auto`: where the network runs, as for `coseg.run`.
        progress: Called with a stage's name, its finished image count and its total.

    Returns:
        A `Run`, also for a single image. Each mask is a uint8 array of shape (height, width).

    Raises:
        InputError: An argument, a sample or the model file is invalid.
        ModelError: The network's weights are unavailable.
    """
    is_annotated = scribbles is not None or len(boxes) > 0
    if (samples is not None) + is_annotated + (model is not None) != 1:
        raise OptionError(
            "samples",
            t"is one source of classes; the others are {Option('model')}, and {Option('boxes')} or "
            t"{Option('scribbles')}. Use exactly one of the three.",
        )
    if not 0 <= smoothness <= _MAX_SMOOTHNESS:
        raise OptionError("smoothness", f"must be from 0 to {_MAX_SMOOTHNESS}, not {smoothness}.")
    photos = photos if isinstance(photos, str | os.PathLike | Image.Image | np.ndarray) else list(photos)
    single_image = _get_single_image(photos)
    writes_mask = out is not None and Path(out).suffix.lower() in IMAGE_SUFFIXES and not Path(out).is_dir()
    if single_image is None and writes_mask:
        raise OptionError(
            "out", f"{escape_unprintable(out)} names one mask. For several images, use a directory."
        )
    class_images = {} if samples is None else list_class_images(samples)
    inputs = [*(photos if isinstance(photos, list) else [photos]), scribbles, model]
    inputs += [image for images in class_images.values() for image in images]
    files = validate_output_files(
        {"out": out if writes_mask else None, "save_model": save_model}, inputs, {"out": (".png",)}
    )
    if out:
        _validate_output_path(Path(out), save_model, samples)

    network, constraints = None if network is None else os.fspath(network), None
    if model is not None:
        texture_model = TextureModel.load(Path(model), network, device)
        if method not in (None, texture_model.method):
            raise OptionError(
                "method",
                f"must be omitted: {escape_unprintable(model)} was fitted with {texture_model.method}.",
            )
    else:
        if samples is not None:
            training_samples, scale = read_image_samples(class_images)
        elif single_image is not None:
            image = Photo(single_image)
            labeled_boxes = [_parse_box(box, position, image.size) for position, box in enumerate(boxes, 1)]
            training_samples, scale, constraints = read_annotated_samples(image, labeled_boxes, scribbles)
        else:
            raise OptionError(
                "boxes",
                t"and {Option('scribbles')} annotate a single image. "
                t"Use {Option('save_model')} on that image, then {Option('model')} on the others.",
            )
        texture_model = TextureModel.from_samples(training_samples, scale, method or "auto", network, device)
    if texture_model.method == "texton" and device not in ("auto", "cpu"):
        raise OptionError(
            "device", t"has no effect with {Option('method', 'texton')}, which uses no network."
        )
    texture_model.names = _rename_classes(texture_model.names, parse_list(names))

    paths = [source for source in (samples, scribbles, model) if isinstance(source, str | os.PathLike)]
    preset = TexturePreset(
        texture_model, smoothness, constraints, [str(Path(path).absolute()) for path in paths]
    )
    result = run(photos, None if writes_mask else out, method=preset, workers=workers, progress=progress)
    if writes_mask:
        write_durably(files["out"], encode_mask(result.photos[0].segmentation.mask))
    if save_model is not None:
        with limit_native_threads():
            texture_model.save(Path(save_model))
    return result


def _get_single_image(images: ImageCollection) -> ImageInput | None:
    if isinstance(images, str | os.PathLike):
        return None if Path(images).is_dir() else images
    if isinstance(images, Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4):
        return images
    return images[0] if isinstance(images, list) and len(images) == 1 else None


def _parse_box(values: Sequence[float], default_id: int, image_size: tuple[int, int]) -> tuple[Box, int]:
    """Return the box, clipped to the image, and its class id."""
    if np.shape(values) not in ((4,), (5,)):
        raise OptionError("boxes", f"takes x, y, width, height and an optional class id, not {values!r}.")
    box = Box(*validate_box(values[:4], image_size))
    validate_sample_size("box " + ",".join(map(str, values)), box.size)
    return box, validate_label(values[4] if len(values) > 4 else default_id)


def _validate_output_path(out: Path, save_model: PathInput | None, samples: SampleSource | None) -> None:
    if save_model is not None and Path(save_model).resolve() == out.resolve():
        raise InputError(
            f"{escape_unprintable(save_model)} is given for two outputs. Give each its own name."
        )
    if isinstance(samples, str | os.PathLike) and Path(samples).resolve() in out.resolve().parents:
        raise OptionError(
            "out",
            t"{escape_unprintable(out)} is inside {Option('samples')}, and would become a class. Move it.",
        )


def _rename_classes(current_names: Mapping[int, str], names: Sequence[str]) -> Mapping[int, str]:
    class_ids = sorted(current_names.keys() - {0})
    renamed = {**current_names, **dict(zip(class_ids, names, strict=False))}
    has_duplicates = len(set(renamed.values())) < len(renamed)
    if len(names) > len(class_ids) or has_duplicates or not all(map(is_valid_class_name, names)):
        raise OptionError(
            "names", f"needs a distinct name for each class id: {', '.join(map(str, class_ids))}."
        )
    return renamed
