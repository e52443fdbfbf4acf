"""Static backgrounds and small objects, in groups composited from iCoseg cutouts."""

from collections.abc import Iterable, Iterator
from functools import partial
from statistics import fmean

from benchmarks.datasets import composed
from benchmarks.datasets.layout import (
    ImageWithMask,
    list_paths,
    write_group,
)
from benchmarks.harness.context import Context
from benchmarks.harness.tables import Row, define_columns, define_table

_OBJECT_GROUPS = ("balloon", "elephants", "ferrari", "panda", "skating", "helicopter")
_MAX_IMAGES = 10

ACCURACY = define_table(
    "Synthetic scenes",
    "Each row is six groups of 7 to 10 images, composited from iCoseg's cutouts. The objects cast no "
    "shadows, so real scenes are harder.",
    "Scene",
    *define_columns("score", "IoU", "IoU of the worst group"),
)


def run_benchmark(context: Context) -> Iterator[Row]:
    def score_groups(label: str, groups: Iterable[Iterable[ImageWithMask]]) -> Row:
        ious = [
            context.run_and_score(write_group(context.create_directory(), pairs))[1].j for pairs in groups
        ]
        return ACCURACY.create_row(label, fmean(ious), min(ious))

    objects = [
        composed.extract_cutouts(context.get_group("icoseg", name), _MAX_IMAGES)
        for name in context.apply_limit(_OBJECT_GROUPS)
    ]
    rooms = list_paths(context.data_directory / "rooms/train/images")[::20]
    for label, has_turntable in (
        ("A fixed camera in a furnished room", False),
        ("A turntable with markers", True),
    ):
        yield score_groups(
            label,
            map(
                partial(composed.compose_fixed_camera, has_turntable=has_turntable),
                objects,
                rooms,
                strict=False,
            ),
        )
    backgrounds = list(composed.extract_backgrounds(context.list_all_groups("icoseg")))
    for fraction in context.apply_limit((0.05, 0.03)):
        yield score_groups(
            f"Objects {fraction:.0%} as wide as a 12 megapixel image",
            [
                composed.compose_small_objects(cutouts, backgrounds[3 * index :], fraction)
                for index, cutouts in enumerate(objects)
            ],
        )
