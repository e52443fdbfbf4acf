"""Groups with several classes and negative images, and how well confidence ranks the inaccurate masks."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

import coseg
from benchmarks.datasets import composed
from benchmarks.datasets.layout import (
    write_group,
)
from benchmarks.harness.context import Context
from benchmarks.harness.proposal_methods import (
    MIXED_COLUMNS,
)
from benchmarks.harness.tables import Column, Row, define_table

_SAMPLED_GROUP_COUNT = 16
_MIN_ACCURATE_IOU = 0.5
_REVIEWED_FRACTION = 0.2

ACCURACY = define_table(
    "Multi-class accuracy",
    "Predicted classes are matched to true ones by the Hungarian method, and IoU is computed over each "
    "group's pooled pixels. A negative image has no true foreground, and counts as empty if under 1% of it "
    "is predicted foreground. The last row's groups are sampled at random from iCoseg, MSRC and PASCAL.",
    "Group",
    *MIXED_COLUMNS,
    Column("Mean IoU with `--classes 1`", "score"),
)
RANKING = define_table(
    "Confidence ranking",
    "How well an image's confidence identifies the masks with an IoU under 0.5, within each run. The "
    "report lists images by ascending confidence. A random order has an AUC of 0.5, and 20% of those masks "
    "in its first fifth.",
    "Dataset",
    Column("Masks with IoU under 0.5", "count"),
    Column("ROC AUC", "score", 2),
    Column("In the report's first fifth", "%", 0),
)

type ScoredRun = tuple[coseg.Run, coseg.Scores]


def _summarize_runs(runs: Sequence[ScoredRun]) -> tuple[float, ...]:
    groups = [group for _, scores in runs for group in scores.groups]
    return (
        fmean(group.mean_iou or 0 for group in groups),
        len(groups),
        sum(len(group.found_ids) == len(group.classes) for group in groups),
        sum(group.strays for group in groups),
        sum(group.empty_strays for group in groups),
    )


def _score_ranking(dataset: str, runs: Sequence[ScoredRun]) -> Row:
    pair_scores, is_reviewed = [], []
    for run, scores in runs:
        ious = {Path(image.name).stem: image.j for group in scores.groups for image in group.photos}
        confidences = np.array([result.confidence for result in run.photos])
        is_inaccurate = np.array([ious[Path(result.name).stem] < _MIN_ACCURATE_IOU for result in run.photos])
        differences = confidences[~is_inaccurate] - confidences[is_inaccurate, None]
        pair_scores += list((np.sign(differences).ravel() + 1) / 2)
        ranks = np.argsort(np.argsort(confidences, kind="stable")) / len(confidences)
        is_reviewed += list(ranks[is_inaccurate] < _REVIEWED_FRACTION)
    if not pair_scores:
        return RANKING.create_row(dataset, len(is_reviewed), None, None)
    return RANKING.create_row(dataset, len(is_reviewed), fmean(pair_scores), 100 * fmean(is_reviewed))


def run_benchmark(context: Context) -> Iterator[Row]:
    runs, single_class_ious = [], []
    for group in context.list_groups("mixed"):
        runs.append(context.run_and_score(group))
        single_class_ious.append(context.run_and_score(group, classes=1)[1].mean_iou or 0)
        yield ACCURACY.create_row(group.name, *_summarize_runs(runs[-1:]), single_class_ious[-1])
    yield ACCURACY.create_row("All of `mixed`", *_summarize_runs(runs), fmean(single_class_ious))

    sources = [context.list_all_groups(dataset) for dataset in ("icoseg", "msrc", "pascal")]
    sources.append(sorted(itertools.chain(*sources)))
    sampled_groups = (
        write_group(
            context.create_directory(), composed.sample_mixed_group(sources[seed % len(sources)], seed)
        )
        for seed in context.apply_limit(range(_SAMPLED_GROUP_COUNT))
    )
    yield ACCURACY.create_row(
        "Sampled", *_summarize_runs(list(map(context.run_and_score, sampled_groups))), None
    )
    yield _score_ranking("mixed", runs)
    yield _score_ranking("pascal", list(map(context.run_and_score, context.list_groups("pascal"))))
