"""The recall and precision of person instances."""

from collections.abc import Iterator

import numpy as np
from skimage.measure import label

import coseg
from benchmarks.datasets.layout import (
    get_mask_directory,
    get_mask_path,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_f1,
)
from benchmarks.harness.tables import Row, define_columns, define_table
from coseg.core.constants import Quality

_QUALITIES: tuple[Quality, ...] = ("balanced", "best")
INSTANCES = define_table(
    "Pedestrians",
    "160 people in 74 images. A person is matched if an instance of class 1 overlaps them at an IoU above "
    "0.5. The baseline is the connected components of the same masks.",
    "`--quality`",
    "Instances from",
    *define_columns("score", "Recall", "Precision", "Instance F1", "Foreground IoU"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    (group,) = context.list_groups("pedestrians")
    for quality in context.apply_limit(_QUALITIES):
        output_directory = context.create_directory()
        results = coseg.run(group, output_directory, quality=quality).photos
        components = [label(result.segmentation.mask == 1).astype(np.uint16) for result in results]
        true_paths = [get_mask_path(group / result.name) for result in results]
        for source, scores in (
            ("coseg", coseg.score(output_directory, get_mask_directory(group), instances=True)),
            ("connected components", coseg.score(components, true_paths, instances=True)),
        ):
            counts = scores.instances
            assert counts
            yield INSTANCES.create_row(
                quality, source, counts.recall, counts.precision, compute_f1(counts), scores.j
            )
