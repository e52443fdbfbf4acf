"""The accuracy of class 1 on the datasets with one common object per group."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from coseg.core.constants import Quality

ACCURACY = define_table(
    "Accuracy",
    "Class 1 of a run with `--classes auto`, on 26 groups of iCoseg, 8 of MSRC and 10 of PASCAL. "
    "`balanced` is the default.",
    "Dataset",
    "`--quality`",
    Column("IoU", "score"),
    Column("Error", "%"),
)
WORST_GROUPS = define_table(
    "Worst groups",
    "The two groups of each dataset with the lowest IoU, at the default quality.",
    "Dataset",
    "Group",
    Column("IoU", "score", 2),
)
CLASS_COUNTS = define_table(
    "Groups without exactly one predicted class",
    "The IoU of class 1 at the default quality.",
    "Dataset",
    "Group",
    Column("Classes", "count"),
    *define_columns("score", "`--classes auto`", "`--classes 1`"),
)


def run_benchmark(context: Context, *qualities: Quality) -> Iterator[Row]:
    for dataset in ("icoseg", "pascal") if qualities == ("best",) else ("icoseg", "msrc", "pascal"):
        for quality in qualities:
            results = {
                group: context.run_and_score(group, quality=quality) for group in context.list_groups(dataset)
            }
            ious = {group: scores.j for group, (_, scores) in results.items()}
            error = fmean(scores.error for _, scores in results.values())
            yield ACCURACY.create_row(dataset, quality, fmean(ious.values()), 100 * error)
            if quality != "balanced":
                continue
            for group in sorted(ious, key=ious.__getitem__)[:2]:
                yield WORST_GROUPS.create_row(dataset, group.name, ious[group])
            for group, (run, scores) in results.items():
                if len(run.classes) != 1:
                    _, single_class_scores = context.run_and_score(group, classes=1)
                    yield CLASS_COUNTS.create_row(
                        dataset, group.name, len(run.classes), scores.j, single_class_scores.j
                    )
