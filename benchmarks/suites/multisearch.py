"""Tables I to III and V to VII of Li, Zhang and Tao (IEEE TIP 2016), for one source of proposals."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.context import Context
from benchmarks.harness.proposal_methods import (
    MIXED_COLUMNS,
    ImageEvaluation,
    average_iou_and_error,
    describe_group,
    evaluate_image,
    find_first_class,
    fit_method,
    summarize_mixed_groups,
)
from benchmarks.harness.tables import Column, Row, Table, define_columns, define_table
from coseg.discovery.atoms import AtomizedImage
from coseg.discovery.multisearch import MultiSearch
from coseg.features.deep import DeepFeatures
from coseg.regions.proposals.classical import ClassicalSource
from coseg.regions.proposals.deep import DeepSource
from coseg.regions.proposals.sam import SamSource
from coseg.regions.proposals.source import Source

PAPER_SINGLE_TARGET_ERRORS = {
    "alaskan": 8.36, "stonehenge": 2.42, "stonehenge2": 12.87, "ferrari": 8.28, "taj-mahal": 12.01,
    "pyramids": 10.94, "panda": 23.09, "helicopter": 1.21, "airshows": 1.53, "cheetah": 12.18,
    "gymnastics": 4.99, "skating": 1.13, "balloon": 5.08, "statue": 6.32, "christ": 10.69, "windmill": 8.95,
    "kite": 3.31, "kite-panda": 6.10,
}  # fmt: skip
PAPER_MULTI_TARGET_SCORES = {
    "red-sox": (2.36, 0.77), "liverpool": (6.74, 0.61), "elephants": (7.05, 0.70), "monks": (13.41, 0.65),
    "speed-skating": (2.82, 0.73), "women-skating": (16.35, 0.52), "women-soccer": (7.08, 0.68),
    "kendo": (6.62, 0.82),
}  # fmt: skip
"""The error in percent, and the IoU."""
PAPER_MSRC_IOUS = {
    "plane": 0.48, "car": 0.63, "cat": 0.58, "dog": 0.64, "cow": 0.73, "sheep": 0.75, "flowers": 0.69,
    "bird": 0.52,
}  # fmt: skip

PAPER_SUMMARY = ("The paper", "Default", 7.77, 0.63, 0.685, None, None)

_DEFAULT = "Default"
_AUTO_CLASSES = "`--classes auto`"
_DEEP_FEATURES = "`--features colour,words,deep`"
_SETTINGS: dict[str, tuple[dict[str, Any], float | None, float | None]] = {
    _DEFAULT: ({}, 7.75, 7.80),
    "`--search single`": ({"search": "single"}, 9.06, 9.21),
    "`--search path`": ({"search": "path"}, 11.27, 11.27),
    "`--search published`": ({"search": "published"}, None, None),
    "`--search published --unary 0`": ({"search": "published", "unary": 0}, 7.75, 7.80),
    "`--unary 0`": ({"unary": 0}, None, None),
    "`--threshold 0.1`": ({"threshold": 0.1}, 8.54, 7.92),
    "`--threshold 0.2`": ({"threshold": 0.2}, 8.37, 8.92),
    "`--threshold 0.3`": ({"threshold": 0.3}, 8.30, 10.03),
    "`--threshold 0.4`": ({"threshold": 0.4}, 8.36, 12.43),
    "`--alpha 0`": ({"alpha": 0}, 9.10, 8.75),
    "`--alpha 0.2`": ({"alpha": 0.2}, 9.00, 8.35),
    "`--alpha 0.5`": ({"alpha": 0.5}, 8.01, 8.30),
    "`--alpha 0.8`": ({"alpha": 0.8}, 8.80, 8.27),
    "`--alpha 1`": ({"alpha": 1}, 9.62, 8.56),
    "`--proposal-count 20`": ({"proposal_count": 20}, None, None),
}
"""The options, and the paper's error in percent on the groups with one target and with several."""
_SOURCES: dict[str, Callable[[], Source]] = {
    "classical": ClassicalSource,
    "deep": DeepSource,
    "sam": SamSource,
}

SUMMARY = define_table(
    "Summary",
    "One class and the paper's two features, unless the options say otherwise. `pedestrians` has 160 people.",
    "Proposals",
    "Options",
    Column("iCoseg error", "%"),
    *define_columns("score", "MSRC IoU", "IoU on table III's 8 groups"),
    Column("`pedestrians` error", "%"),
    Column("People matched", "count"),
)
MIXED = define_table(
    "Several classes per group", "`--classes auto`, on `mixed`.", "Proposals", *MIXED_COLUMNS
)


class PaperTables(NamedTuple):
    """The tables with a column per proposal source. A page joins those of the three benchmarks."""

    single_target: Table
    multi_target_errors: Table
    multi_target_ious: Table
    msrc: Table
    single_target_settings: Table
    multi_target_settings: Table
    pedestrian_settings: Table


def define_paper_tables(source_name: str) -> PaperTables:
    names = "The paper", f"`{source_name}`"
    errors, ious = define_columns("%", *names), [Column(name, "score", 2) for name in names]
    return PaperTables(
        define_table("Tables I to III: iCoseg groups with one target", "Pixel error.", "Group", *errors),
        define_table(
            "Tables I to III: error on iCoseg groups with several targets", "Pixel error.", "Group", *errors
        ),
        define_table(
            "Tables I to III: IoU on iCoseg groups with several targets", "The same runs.", "Group", *ious
        ),
        define_table("Tables I to III: MSRC", "IoU.", "Group", *ious),
        define_table(
            "Tables V to VII: one target", "Pixel error on those iCoseg groups.", "Setting", *errors
        ),
        define_table(
            "Tables V to VII: several targets", "Pixel error on those iCoseg groups.", "Setting", *errors
        ),
        define_table(
            "Tables V to VII: people matched",
            "Of 160 in `pedestrians`. The paper also counts targets in iCoseg, but this copy has no "
            "instance labels.",
            "Setting",
            Column(names[1], "count"),
        ),
    )


def _evaluate_variants(
    source: Source, backbone: DeepFeatures | None, group: Path, variants: Mapping[str, Mapping[str, Any]]
) -> Iterator[tuple[str, list[ImageEvaluation]]]:
    """Ranking is greedy, so the best 10 proposals are a prefix of the best 20, which are computed once."""
    images = describe_group(MultiSearch(source, backbone, proposal_count=20), group)
    evaluations_by_selection = {}
    for variant, options in variants.items():
        count = options.get("proposal_count", 10)
        descriptions = [
            {
                **image.description,
                **{key: image.description[key][:count] for key in ("members", "objectness")},
            }
            for image in images
        ]
        model = fit_method(MultiSearch(source, backbone, **{"classes": 1, **options}), descriptions)
        evaluations = []
        for index, ((image, _, ground_truth), description) in enumerate(
            zip(images, descriptions, strict=True)
        ):
            objects = model.select_objects(AtomizedImage(description, model.vocabulary))
            key = index, frozenset((selected.class_id, selected.atom_mask.tobytes()) for selected in objects)
            if key not in evaluations_by_selection:
                evaluations_by_selection[key] = evaluate_image(
                    model.segment(image, description), ground_truth
                )
            evaluations.append(evaluations_by_selection[key])
        yield variant, evaluations


def run_benchmark(context: Context, source_name: str) -> Iterator[Row]:
    source, tables, label = _SOURCES[source_name](), define_paper_tables(source_name), f"`{source_name}`"
    backbone = DeepFeatures() if source.needs_patches else None
    variants = {setting: options for setting, (options, *_) in _SETTINGS.items()} | {
        _AUTO_CLASSES: {"classes": None}
    }
    if backbone:
        variants[_DEEP_FEATURES] = {"features": ("colour", "words", "deep")}
    results: dict[tuple[str, str], dict[str, list[ImageEvaluation]]] = defaultdict(dict)
    for dataset in ("icoseg", "msrc", "pedestrians", "mixed"):
        dataset_variants = {_AUTO_CLASSES: variants[_AUTO_CLASSES]} if dataset == "mixed" else variants
        for group in context.list_groups(dataset):
            for variant, evaluations in _evaluate_variants(source, backbone, group, dataset_variants):
                results[variant, dataset][group.name] = evaluations

    def average_scores(variant: str, dataset: str, names: Iterable[str] | None = None) -> tuple[float, float]:
        """Return the IoU and the error of the groups `names`, or of all groups."""
        groups = results[variant, dataset]
        return average_iou_and_error(groups[name] for name in names or groups if name in groups)

    def count_matched_people(variant: str) -> int:
        (images,) = results[variant, "pedestrians"].values()
        class_id = find_first_class(images)
        return sum(image.matched_instances[class_id] for image in images)

    yield SUMMARY.create_row(*PAPER_SUMMARY)
    for variant in (name for name in (_DEFAULT, _AUTO_CLASSES, _DEEP_FEATURES) if name in variants):
        yield SUMMARY.create_row(
            label,
            variant,
            average_scores(variant, "icoseg")[1],
            average_scores(variant, "msrc")[0],
            average_scores(variant, "icoseg", PAPER_MULTI_TARGET_SCORES)[0],
            average_scores(variant, "pedestrians")[1],
            count_matched_people(variant),
        )
    yield MIXED.create_row(label, *summarize_mixed_groups(list(results[_AUTO_CLASSES, "mixed"].values())))
    for name, paper_error in PAPER_SINGLE_TARGET_ERRORS.items():
        yield tables.single_target.create_row(
            name, paper_error, average_scores(_DEFAULT, "icoseg", [name])[1]
        )
    for name, (paper_error, paper_iou) in PAPER_MULTI_TARGET_SCORES.items():
        iou, error = average_scores(_DEFAULT, "icoseg", [name])
        yield tables.multi_target_errors.create_row(name, paper_error, error)
        yield tables.multi_target_ious.create_row(name, paper_iou, iou)
    for name, paper_iou in PAPER_MSRC_IOUS.items():
        yield tables.msrc.create_row(name, paper_iou, average_scores(_DEFAULT, "msrc", [name])[0])
    for setting, (_, paper_single_error, paper_multi_error) in _SETTINGS.items():
        _, single_error = average_scores(setting, "icoseg", PAPER_SINGLE_TARGET_ERRORS)
        _, multi_error = average_scores(setting, "icoseg", PAPER_MULTI_TARGET_SCORES)
        yield tables.single_target_settings.create_row(setting, paper_single_error, single_error)
        yield tables.multi_target_settings.create_row(setting, paper_multi_error, multi_error)
        yield tables.pedestrian_settings.create_row(setting, count_matched_people(setting))
