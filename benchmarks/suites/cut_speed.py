"""The speed of `cut`: its sparse solver, the command, further strokes and large images."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image
from scipy.sparse.linalg import spsolve
from skimage.segmentation import random_walker
from threadpoolctl import threadpool_limits

from benchmarks.datasets.layout import (
    get_mask_path,
)
from benchmarks.datasets.strokes import (
    StrokeCase,
    find_next_click,
    load_stroke_cases,
)
from benchmarks.harness.context import Context
from benchmarks.harness.metrics import (
    compute_iou,
)
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import ProcessUsage, measure_command, time_call
from coseg.core.constants import CutMethod
from coseg.core.types import Array
from coseg.interactive.classical.quadratic import QuadraticMethod
from coseg.interactive.registry import create_cut_method
from coseg.io.images import Photo
from coseg.solvers.lattice import assemble_system, minimize_quadratic_energy

_ITERATIVE_METHODS: tuple[CutMethod, ...] = ("mlrw", "random-walker", "grf", "llgc", "local-spline")

SOLVERS = define_table(
    "Sparse solver",
    "Time per image on one thread. The baseline of `random-walker` is scikit-image's `cg_mg` at a "
    "tolerance of 1e-6. That of `mlrw` is SciPy's `spsolve` of the same system, whose time, unlike "
    "coseg's, excludes building it.",
    "Method",
    Column("Images", "count"),
    *define_columns("CPU s", "coseg", "Baseline"),
    Column("Speedup", "ratio"),
    *define_columns("score", "IoU", "Baseline IoU"),
    Column("Equal labels", "%", 3),
)
AGREEMENT = define_table(
    "Agreement with exact elimination",
    "The minimum over the five iterative methods and over images of up to 1 megapixel.",
    Column("Images", "count"),
    Column("Equal labels", "%"),
)
COMMANDS = define_table(
    "Whole command",
    "From scribbles. The first row is the median of 7 images. The large images are upscaled, with added "
    "noise.",
    "Input",
    "Method",
    Column("Time", "s"),
    Column("Peak memory", "GB"),
)
STROKES = define_table(
    "Each further stroke",
    "The default method at 1 megapixel.",
    Column("Strokes", "count"),
    Column("Median", "ms", 0),
    Column("Maximum", "ms", 0),
)


def _compare_random_walker(cases: Sequence[StrokeCase]) -> Row:
    cases[0].segment_scribbles("random-walker")
    measurements = []
    for case in cases:
        call = time_call(case.segment_scribbles, "random-walker")
        baseline = time_call(random_walker, case.rgb, case.scribbles, mode="cg_mg", tol=1e-6, channel_axis=-1)
        ious = [compute_iou(mask, case.ground_truth) for mask in (call.result, baseline.result == 1)]
        measurements.append([call.cpu_seconds, baseline.cpu_seconds, *ious])
    seconds, baseline_seconds, *ious = np.mean(measurements, axis=0)
    return SOLVERS.create_row(
        "`random-walker`", len(cases), seconds, baseline_seconds, baseline_seconds / seconds, *ious, None
    )


def _compare_mlrw(cases: Sequence[StrokeCase]) -> Row:
    cases[0].segment_scribbles("mlrw")
    durations, agreements = [], []
    for case in cases:
        call = time_call(case.segment_scribbles, "mlrw")
        matrix, right_hand_sides = assemble_system(*_build_system(case, "mlrw"))
        baseline = time_call(spsolve, matrix.to_sparse().tocsc(), right_hand_sides[0])
        durations.append([call.cpu_seconds, baseline.cpu_seconds])
        agreements.append(np.mean((baseline.result > 0.5) == call.result.ravel()))
    seconds, baseline_seconds = np.mean(durations, axis=0)
    return SOLVERS.create_row(
        "`mlrw`",
        len(cases),
        seconds,
        baseline_seconds,
        baseline_seconds / seconds,
        None,
        None,
        100 * min(agreements),
    )


def _build_system(case: StrokeCase, name: CutMethod) -> tuple[Array, Array, Array]:
    method = create_cut_method(Photo(case.rgb), name, "balanced", "cpu")
    assert isinstance(method, QuadraticMethod)
    seeds = case.scribbles - np.uint8(1)  # Unmarked pixels wrap around to UNLABELED.
    return method.edge_weights, *method.build_data_term(method.edge_weights, seeds, 2)


def _compute_agreement(case: StrokeCase, method: CutMethod) -> float:
    scores = minimize_quadratic_energy(*_build_system(case, method), case.rgb, None, 0)
    is_object = scores[0] > 0.5 if len(scores) == 1 else scores.argmax(axis=0) == 0
    return float(np.mean(is_object == case.segment_scribbles(method)))


def _upscale_case(case: StrokeCase, pixel_count: float) -> StrokeCase:
    """Add noise too, because an upscaled image is smoother than a camera's."""
    size = [
        int(side * (pixel_count / case.ground_truth.size) ** 0.5) for side in case.ground_truth.shape[::-1]
    ]
    rgb = cv2.resize(case.rgb, size, interpolation=cv2.INTER_CUBIC)
    noisy_rgb: Array = cv2.add(rgb, np.random.default_rng(0).integers(0, 6, rgb.shape, np.uint8))
    scribbles, ground_truth = (
        cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST) for ids in (case.scribbles, case.ground_truth)
    )
    return case._replace(rgb=noisy_rgb, scribbles=scribbles, ground_truth=ground_truth)


def _time_further_strokes(case: StrokeCase) -> Iterator[float]:
    cutter = case.create_cutter()
    mask = cutter.mask
    for _ in range(5):
        x, y, is_object = find_next_click(mask == 1, case.ground_truth)
        start = time.perf_counter()
        cutter.add_stroke([(x - 3, y), (x + 3, y)], 1 if is_object else 2)
        mask = cutter.mask
        yield time.perf_counter() - start


def run_benchmark(context: Context) -> Iterator[Row]:
    """The baselines are slow, so each table uses a subsample of the images."""
    cases, directory = load_stroke_cases(context), context.create_directory()
    with threadpool_limits(1):
        rows = [_compare_random_walker(cases[::4]), _compare_mlrw(cases[::25])]
    yield from rows
    megapixel_cases = [_upscale_case(case, 1e6) for case in cases[::8]]
    exact_cases = [*cases[3::12], megapixel_cases[-1]]
    agreement = min(_compute_agreement(case, method) for method in _ITERATIVE_METHODS for case in exact_cases)
    yield AGREEMENT.create_row(len(exact_cases), 100 * agreement)

    def measure_cut(image: Path, scribbles: Path, method: str) -> ProcessUsage:
        return measure_command(
            "cut", image, "--scribbles", scribbles, "--method", method, "-o", directory / "mask.png", "-q"
        )

    usages = [measure_cut(case.path, get_mask_path(case.path, "scribbles"), "auto") for case in cases[::7]]
    seconds, _, megabytes = np.median(usages, axis=0)
    yield COMMANDS.create_row("Original size", "`auto`", seconds, megabytes / 1000)
    for index, case in enumerate(cases[1::24], 1):
        large_case = _upscale_case(case, 12e6)
        Image.fromarray(large_case.rgb).save(directory / "large.jpg", quality=92)
        Image.fromarray(large_case.scribbles).save(directory / "scribbles.png")
        for method in ("auto", "mlrw"):
            usage = measure_cut(directory / "large.jpg", directory / "scribbles.png", method)
            yield COMMANDS.create_row(
                f"12 megapixels, image {index}", f"`{method}`", usage.seconds, usage.peak_megabytes / 1000
            )
    latencies = [1000 * seconds for case in megapixel_cases for seconds in _time_further_strokes(case)]
    yield STROKES.create_row(len(latencies), median(latencies), max(latencies))
