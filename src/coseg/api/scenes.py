"""`coseg.scene`, and its function `parse`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from coseg.api.running import parse_list, run
from coseg.api.scene_training import train
from coseg.core.constants import DEFAULT_SCENE_CLUSTERS, Device, SceneStart, SceneStep
from coseg.core.errors import OptionError
from coseg.core.progress import ProgressCallback
from coseg.core.validation import check_type, validate_arguments
from coseg.io.files import PathInput
from coseg.pipeline.inputs import ImageCollection
from coseg.scenes.artifacts import build_image_scene
from coseg.scenes.grammar import Grammar
from coseg.scenes.graph import Scene
from coseg.scenes.method import SceneParser
from coseg.scenes.model import SceneModel
from coseg.scenes.parsing import ParseConfig
from coseg.storage.results import PhotoResult, Run

_MAX_CLUSTERS = 500


@dataclass(frozen=True)
class Parsing(Run):
    """A `Run` that also has a `Scene` for each image."""

    grammar: Grammar

    @validate_arguments
    def scene(self, photo: PhotoResult) -> Scene:
        """Return the parse graph, the depth map and the free floor of `photo`, an element of `photos`."""
        return build_image_scene(
            photo.segmentation, {entry.id: entry.name for entry in self.classes}, self.grammar
        )


@validate_arguments
def parse(
    model: PathInput | SceneModel,
    photos: ImageCollection,
    out: PathInput | None = None,
    *,
    start: SceneStart = "kmeans",
    clusters: int = DEFAULT_SCENE_CLUSTERS,
    without: Sequence[SceneStep] | str = (),
    workers: int | None = None,
    device: Device = "auto",
    progress: ProgressCallback | None = None,
) -> Parsing:
    """Label every pixel of each image, and infer the relations between its regions and an approximate layout.

    Args:
        model: A file that `train` wrote, or the `model` of its result.
        photos: A directory, one image or several, as for `coseg.run`.
        out: As for `coseg.run`. It also gets parse graphs in graphs/ and depth maps in depth/.
        start: The initial clustering: `kmeans`, `mean-shift` or `graph`.
        clusters: The approximate initial cluster count, from 2 to 500. Splitting and merging change it.
        without: Steps to disable: any of `guidance`, `bigrams`, `grammar` and `split-merge`.
        workers: The number of images to process in parallel; one per core by default. It does not affect
            the masks.
        device: Where the networks run, as for `coseg.run`.
        progress: Called with a stage's name, its finished image count and its total.

    Returns:
        A `Run` with a `scene` method. Each mask is a uint8 array of class ids, of shape (height, width).

    Raises:
        InputError: An argument or the model file is invalid.
        ModelError: A network's weights are unavailable, or differ from those used in training.
    """
    steps = parse_list(without)
    for step in steps:
        check_type("without", step, SceneStep)
    if not 2 <= clusters <= _MAX_CLUSTERS:
        raise OptionError("clusters", f"must be an integer from 2 to {_MAX_CLUSTERS}, not {clusters}.")
    sources = []
    if not isinstance(model, SceneModel):
        sources, model = [str(Path(model).absolute())], SceneModel.load(Path(model))
    if model.head is None and device not in ("auto", "cpu"):
        raise OptionError("device", "has no effect, because the model was trained without deep features.")
    config = ParseConfig(start, clusters, tuple(step for step in get_args(SceneStep) if step in steps))
    parser = SceneParser(model, config, sources, device)
    result = run(photos, out, method=parser, workers=workers, progress=progress)
    return Parsing(**vars(result), grammar=Grammar.parse(parser.grammar))


class scene:
    """The functions of `coseg scene`."""

    train = staticmethod(train)
    parse = staticmethod(parse)
