"""A user's changes to one image's result. Call each function that takes a database in a transaction."""

from collections.abc import Mapping

import numpy as np

from coseg.core.errors import InputError, OptionError
from coseg.core.rle import RunLengthMap
from coseg.core.segmentation import Segmentation
from coseg.core.text import escape_unprintable
from coseg.core.types import Array
from coseg.pipeline.class_editing import require_classes
from coseg.storage.database import Database
from coseg.storage.repositories.annotations import CorrectionRow
from coseg.storage.results import PhotoResult


def create_segmentation(instance_map: Array, classes: Mapping[int, int]) -> Segmentation:
    """Validate a user's instance map, and the class of each id in it."""
    if instance_map.ndim != 2 or not instance_map.size or instance_map.dtype.kind not in "bui":
        raise OptionError(
            "instance_map",
            f"must hold integers as height x width, but is {instance_map.dtype} of shape "
            f"{instance_map.shape}.",
        )
    runs = RunLengthMap.from_array(instance_map)
    instance_ids = runs.list_ids()
    if instance_ids[0] < 0 or instance_ids[-1] > np.iinfo(np.uint16).max:
        raise OptionError(
            "instance_map",
            f"must have ids from 0 to 65,535, not from {instance_ids[0]:,} to {instance_ids[-1]:,}.",
        )
    if missing_ids := [
        instance_id for instance_id in instance_ids if instance_id and instance_id not in classes
    ]:
        raise OptionError("classes", f"has no class for instance {missing_ids[0]:d}.")
    return Segmentation.given(runs, {instance_id: int(class_id) for instance_id, class_id in classes.items()})


def set_correction(
    database: Database,
    image: PhotoResult,
    segmentation: Segmentation | None,
    *,
    is_edited: bool = False,
    is_accepted: bool = False,
) -> None:
    """Make `segmentation` the user's result for `image`. `None` restores the automatic result."""
    if segmentation and segmentation.runs.size != image.size:
        width, height = segmentation.runs.size
        raise InputError(
            f"The mask is {width} x {height} pixels, but {escape_unprintable(image.name)} is "
            f"{image.size[0]} x {image.size[1]}."
        )
    for segmentation_id in database.corrections.delete(image.group, image.content_hash):
        database.segmentations.delete_if_unreferenced(segmentation_id)
    if segmentation:
        require_classes(database, image.group, *segmentation.classes.values())
        segmentation_id = database.segmentations.add(segmentation)
        database.corrections.save(
            CorrectionRow(
                image.group, image.content_hash, image.name, segmentation_id, is_edited, is_accepted
            )
        )
    database.groups.mark_modified(image.group)


def set_accepted(database: Database, image: PhotoResult, is_accepted: bool) -> None:
    correction = database.corrections.get(image.group, image.content_hash)
    is_edited = bool(correction and correction.is_edited)
    if is_accepted or is_edited:
        set_correction(database, image, image.segmentation, is_edited=is_edited, is_accepted=is_accepted)
    elif database.examples.has_mask(image.group, image.content_hash):
        raise InputError("This mask was given as an example. Edit it, or run again without it.")
    else:
        set_correction(database, image, None)


def restore_snapshot(database: Database, image: PhotoResult, snapshot: PhotoResult) -> None:
    """An automatic mask that the method has replaced since is restored as an edit."""
    is_automatic = snapshot.revision == database.segmentations.read_revision(
        database.images.get_automatic_id(image.id)
    )
    segmentation = None if is_automatic and snapshot.state == "automatic" else snapshot.segmentation
    set_correction(
        database, image, segmentation, is_edited=not is_automatic, is_accepted=snapshot.state == "accepted"
    )
