"""`coseg.run`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from coseg.core.constants import Device, MethodName, Quality, SearchMode, SourceName
from coseg.core.errors import OptionError
from coseg.core.executor import ThreadExecutor
from coseg.core.progress import ProgressCallback
from coseg.core.validation import validate_arguments
from coseg.discovery.method import Method
from coseg.io.files import PathInput
from coseg.pipeline.config import RunConfig
from coseg.pipeline.execution import execute_run
from coseg.pipeline.inputs import ImageCollection
from coseg.storage.database import open_finished_database
from coseg.storage.layout import OutputLayout
from coseg.storage.results import Run

_EXECUTION_PARAMETERS = ("photos", "out", "method", "workers", "scheduler", "progress")
"""The parameters that are not stored among a run's options."""


@validate_arguments
def run(
    photos: ImageCollection,
    out: PathInput | None = None,
    *,
    method: MethodName | Method = "consensus",
    quality: Quality | None = None,
    classes: int | Literal["auto"] = "auto",
    names: str | Iterable[str] = (),
    per_folder: bool = False,
    each: bool = False,
    examples: PathInput | None = None,
    scribbles: PathInput | None = None,
    background: int | str | None = None,
    like: PathInput | None = None,
    proposals: SourceName | None = None,
    model: PathInput | None = None,
    sam_model: PathInput | None = None,
    proposal_count: int | None = None,
    features: str | Sequence[str] | None = None,
    alpha: float | None = None,
    threshold: float | None = None,
    search: SearchMode | None = None,
    unary: float | None = None,
    workers: int | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    cache_limit: float | None = None,
    progress: ProgressCallback | None = None,
) -> Run:
    """Discover the classes of object that recur in a set of images, and segment every instance of each.

    The same images and options give the same masks. A run into the directory of an earlier one, finished or
    not, does only the new work, and keeps the user's edits.

    Args:
        photos: A directory, one image, or several. An image is a path, a PIL image, or an array of shape
            (height, width) or (height, width, 3 or 4).
        out: A new or empty directory, or that of an earlier run, for the masks, report and database. Without
            it nothing is written, and the result holds every mask in memory.
        method: A built-in method, or any object that implements `coseg.discovery.method.Method`.
        quality: For `consensus`: `fast`, `balanced` (the default), or `best`, which adds SAM 2.
        classes: The number of classes to discover.
        names: Names for class 1, 2 and so on, as a list or separated by commas.
        per_folder: Treat each subdirectory as a separate group.
        each: Segment each image's own main object, whether or not it recurs.
        examples: Masks for some of the images, matched by name: a directory of PNGs, a COCO file, or a
            directory of LabelMe files. They define the classes and their ids.
        scribbles: A directory of scribbles, used in the same way.
        background: The id or color of the scribbles that mark the background.
        like: The output directory of an earlier run, whose classes and corrections to apply.
        proposals: For `multisearch` and `miml`: the source of region proposals; `deep` by default.
        model: The hub id or local directory of a DINOv2 model.
        sam_model: The same for SAM 2.
        proposal_count: For `multisearch` and `miml`: the number of proposals per image.
        features: For `multisearch`, as are the next four: any of `colour`, `words` and `deep`.
        alpha: A fixed weight for the first feature, instead of the adaptive one.
        threshold: A fixed threshold for further searches, instead of the adaptive one.
        search: `multi`, or one of the searches that `MultiSearch` offers for comparison.
        unary: The weight of a proposal's objectness, relative to its similarity to the others.
        workers: The number of images to process at once; by default one per core, up to 16. It never
            changes the masks.
        device: Where the networks run. `auto` selects CUDA if it is available, and otherwise the CPU.
        scheduler: The address of a Dask scheduler, whose workers are to process the images.
        cache_limit: The maximum size of `out`/cache in gigabytes; 2 by default.
        progress: Called with a stage's name, the number of images that it has finished, and its total.

    Returns:
        The classes, and a result for each readable image. Unreadable files are listed in its `skipped`.

    Raises:
        InputError: An argument is invalid or has no effect with `method`, or no image can be read.
        BusyError: Another run or an apply is using `out`.
        ModelError: A network's weights cannot be loaded.
    """
    arguments: dict[str, Any] = {
        name: value for name, value in locals().items() if name not in _EXECUTION_PARAMETERS
    }
    # Defaults are stored as absent keys. Paths are absolute, since other working directories use them again.
    arguments |= {
        name: str(Path(path).absolute())
        for name in ("examples", "scribbles", "like")
        if (path := arguments[name]) is not None
    }
    arguments |= {
        "classes": None if classes == "auto" else classes,
        "names": parse_list(names) or None,
        "per_folder": per_folder or None,
        "each": each or None,
        "model": resolve_model_name(model),
        "sam_model": resolve_model_name(sam_model),
        "features": None if features is None else parse_list(features),
        "device": None if device == "auto" else device,
    }
    config = RunConfig.from_arguments(method, arguments)
    layout = None if out is None else OutputLayout(Path(out).absolute())
    if like is not None:
        if layout and layout.root.resolve() == Path(like).resolve():
            raise OptionError(
                "like", "names this run's own output directory. Leave it out to add images to that."
            )
        with open_finished_database(OutputLayout(Path(like).absolute()), read_only=True) as template:
            config = config.inherit_method(template.results.read_settings())
    return execute_run(config, photos, layout, ThreadExecutor(workers), scheduler, progress)


def parse_list(items: str | Iterable[str]) -> tuple[str, ...]:
    """Split a string at commas, and strip each item."""
    return tuple(item.strip() for item in (items.split(",") if isinstance(items, str) else items))


def resolve_model_name(name: PathInput | None) -> str | None:
    """Return a hub id unchanged, and a directory as an absolute path."""
    if name is None:
        return None
    return str(Path(name).absolute()) if Path(name).is_dir() else os.fspath(name)
