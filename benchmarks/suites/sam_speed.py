"""The CPU time of SAM 2 on one core."""

from collections.abc import Iterator
from importlib.util import find_spec
from statistics import median

from benchmarks.harness.context import Context
from benchmarks.harness.tables import Column, Row, define_columns, define_table
from benchmarks.harness.timing import time_call
from benchmarks.suites.sam import DATASETS, PROPOSAL_SIDE, create_grid_prompts, sample_images
from coseg.features.deep import DeepFeatures
from coseg.io.images import Photo, fit_size
from coseg.networks.sam2 import DEFAULT_MODEL, Sam
from coseg.regions.proposals.sam import SamSource

NETWORK = define_table(
    "Network time",
    "On one core. The PyTorch baseline needs `torch` and `transformers`.",
    "Input side",
    *define_columns("CPU s", "8-bit encoder", "32-bit encoder", "PyTorch encoder"),
    Column("Each prompt", "CPU ms"),
)
PROPOSALS = define_table(
    "Proposal time",
    "The median over 40 evenly spaced images, on one core.",
    "Dataset",
    Column("Time per image", "CPU s"),
)


def _time_pytorch_encoder(side: int) -> float | None:
    if not (find_spec("torch") and find_spec("transformers")):
        return None
    import torch
    from transformers import Sam2Model

    torch.set_num_threads(1)
    encoder, pixels = Sam2Model.from_pretrained(DEFAULT_MODEL).vision_encoder, torch.randn(1, 3, side, side)
    with torch.inference_mode():
        return min(time_call(encoder, pixels).cpu_seconds for _ in range(2))


def run_benchmark(context: Context) -> Iterator[Row]:
    rgb = Photo(sample_images(context, "pascal")[:8][-1]).pixels()
    quantized_model, exact_model, prompts = Sam(), Sam(exact=True), create_grid_prompts(rgb)
    for sam in (quantized_model, exact_model):  # Excludes loading.
        sam.decode(sam.encode(rgb), prompts)
    for side in context.apply_limit((512, 1024)):
        embedding = quantized_model.encode(rgb, side)
        encoder_seconds = [
            time_call(sam.encode, rgb, side).cpu_seconds for sam in (quantized_model, exact_model)
        ]
        prompt_ms = 1000 * time_call(quantized_model.decode, embedding, prompts).cpu_seconds / len(prompts)
        yield NETWORK.create_row(f"{side} pixels", *encoder_seconds, _time_pytorch_encoder(side), prompt_ms)
    backbone, source = DeepFeatures(), SamSource()
    for dataset in DATASETS:
        calls = (
            time_call(
                source.propose, image, image.pixels(fit_size(image.size, PROPOSAL_SIDE)), backbone(image)
            )
            for image in map(Photo, sample_images(context, dataset))
        )
        yield PROPOSALS.create_row(dataset, median(call.cpu_seconds for call in calls))
