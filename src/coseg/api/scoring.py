"""`coseg.score`."""

from pathlib import Path
from typing import Literal

from coseg.core.errors import Option, OptionError
from coseg.core.validation import validate_arguments
from coseg.evaluation.scores import Scores
from coseg.evaluation.scoring import PredictedMask, score_directory, score_lists
from coseg.io.pairing import Masks, get_mask_directory, list_mask_files
from coseg.storage.database import open_database
from coseg.storage.layout import OutputLayout, resolve_mask_directory


@validate_arguments
def score(
    found: Masks, truth: Masks, *, class_id: int | Literal["all"] | None = None, instances: bool = False
) -> Scores:
    """Score predicted masks against ground truth. Each directory of masks is a group.

    `j` is the foreground IoU, and `error` is the pixel error rate. If a group's ground truth has one class,
    the foreground is the first predicted class. If it has several, the foreground is every predicted class,
    and `mean_iou` scores the classes after matching them by the Hungarian method.

    Args:
        found: The predictions: a run's output directory, a directory of masks, one mask, or a list of masks.
            A mask is a path, a PIL image, or an array of ids of shape (height, width).
        truth: The ground truth, in the same forms. Directories pair by name, and lists by position.
        class_id: The predicted class that `j` and `error` treat as foreground, or `"all"`.
        instances: The ground truth has one id per instance. An instance is matched if a predicted instance
            of a foreground class overlaps it at an IoU above 0.5.

    Returns:
        The scores per image, per group and overall.

    Raises:
        InputError: An argument is invalid, a mask is unreadable, or the masks cannot be paired.
    """
    if class_id is not None and class_id != "all" and class_id < 1:
        raise OptionError("class_id", f"must be all or a class id from 1, not {class_id}.")
    predicted_directory, true_directory = get_mask_directory(found), get_mask_directory(truth)
    if not predicted_directory and not true_directory:
        return score_lists(found, truth, class_id, instances)
    if not predicted_directory or not true_directory:
        raise OptionError(
            "found", t"and {Option('truth')} must be two directories or two masks, not one of each."
        )
    true_layout = OutputLayout(true_directory)
    if true_layout.database.exists():
        true_directory = true_layout.instances if instances else true_layout.masks
    return score_directory(_list_predictions(predicted_directory), true_directory, class_id, instances)


def _list_predictions(directory: Path) -> dict[str, PredictedMask]:
    layout = OutputLayout(directory)
    mask_directory, names = list_mask_files(resolve_mask_directory(directory))
    if not layout.database.exists():
        return {name: PredictedMask(mask_directory / name) for name in names}
    with open_database(layout) as database:
        classes = {
            result.mask_name: {instance.id: instance.class_id for instance in result.instances}
            for result in database.results.read_images()
        }
    return {
        name: PredictedMask(mask_directory / name, layout.instances / name, classes.get(name, {}))
        for name in names
    }
