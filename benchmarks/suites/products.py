"""Class and instance counts on a dataset without masks, in which each image shows one subject."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import coseg
from benchmarks.datasets.layout import (
    list_paths,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Row, define_columns, define_table

COUNTS = define_table(
    "Products",
    "15 subjects in 4 images each. There are no true masks, but each image shows one subject, so it should "
    "have exactly one instance. A subject is consistent if the largest instance of each of its images has "
    "the same class, and no other subject's largest instance in that run has it.",
    "Runs",
    *define_columns(
        "count",
        "Subjects",
        "Consistent subjects",
        "Predicted classes",
        "Images",
        "With one instance",
        "Empty",
    ),
)


def _count_results(run: coseg.Run) -> tuple[int, ...]:
    """Return the numeric values of `COUNTS` for one run."""
    subject_classes = defaultdict(set)
    for result in run.photos:
        largest = max(result.instances, key=lambda instance: instance.area, default=None)
        subject_classes[Path(result.name).parent].add(largest.class_id if largest else 0)
    subject_counts = Counter(itertools.chain(*subject_classes.values()))
    consistent_count = sum(
        len(class_ids) == 1 and 0 not in class_ids and subject_counts[min(class_ids)] == 1
        for class_ids in subject_classes.values()
    )
    instance_counts = [len(result.instances) for result in run.photos]
    return (
        len(subject_classes),
        consistent_count,
        len(run.classes),
        len(instance_counts),
        instance_counts.count(1),
        instance_counts.count(0),
    )


def run_benchmark(context: Context) -> Iterator[Row]:
    groups = context.list_groups("products")
    counts = [_count_results(coseg.run(group, context.create_directory())) for group in groups]
    yield COUNTS.create_row("One per subject", *np.sum(counts, axis=0))
    run = coseg.run([path for group in groups for path in list_paths(group)], context.create_directory())
    yield COUNTS.create_row("One for all subjects", *_count_results(run))
