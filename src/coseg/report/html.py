"""report.html: one file that needs no network, no script and no other file."""

import base64
import io
import math
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote_from_bytes

import jinja2
import numpy as np
from PIL import Image

from coseg.core.atomic import write_durably
from coseg.core.box import Box
from coseg.core.executor import ThreadExecutor
from coseg.core.segmentation import Instance, Segmentation
from coseg.core.text import escape_unprintable, format_count
from coseg.io.images import ImageInput
from coseg.io.masks import get_css_color
from coseg.storage.cache import ImageCache
from coseg.storage.database import Database
from coseg.storage.layout import OutputLayout
from coseg.storage.previews import Preview, create_preview, encode_jpeg
from coseg.storage.results import Group, ObjectClass, PhotoResult

MAX_THUMBNAIL_COUNT = 500
"""More would make the page slow to open. The more confident images are listed without a thumbnail."""
MAX_LIST_LENGTH = 1000
_MAX_CUTOUTS_PER_CLASS = 8


class ReportSection(Protocol):
    """A task's own section. Its template gets `entries`: pairs of a result and its `build_entry`."""

    @property
    def template_path(self) -> Path: ...

    @property
    def reported_names(self) -> Collection[str]:
        """The images that get an entry, if they have a thumbnail."""

    def build_entry(self, image_name: str, mask_name: str, segmentation: Segmentation) -> Any: ...


class _CutoutThumbnail(NamedTuple):
    """`box` and `outline` are in the pixels of the image's preview."""

    name: str
    jpeg: bytes
    box: Box
    outline: str


def write_report(
    database: Database,
    layout: OutputLayout,
    cache: ImageCache,
    executor: ThreadExecutor,
    in_memory_images: Mapping[str, ImageInput],
    section: ReportSection | None,
) -> None:
    """`in_memory_images` has the pixels of the images without a file, by name."""
    with database.begin_read():
        version, run = database.metadata.version, database.results.read_run()
        ranked = sorted(
            ((result, group) for group in run.groups for result in group.photos),
            key=lambda pair: pair[0].confidence,
        )
        cutout_count = min(max(1, MAX_THUMBNAIL_COUNT // max(1, len(run.classes))), _MAX_CUTOUTS_PER_CLASS)
        representatives = {
            (group.name, object_class.id): _rank_instances(group, object_class.id)[:cutout_count]
            for group in run.groups
            for object_class in group.classes
        }
        shown_ids = {
            result.id for result, _ in chain(ranked[:MAX_THUMBNAIL_COUNT], *representatives.values())
        }
        shown = database.results.read_images({"ids": shown_ids}, order="confidence", with_masks=True)

    def render_image(result: PhotoResult) -> tuple[Preview, Any]:
        preview = create_preview(result, cache, in_memory_images.get(result.name))
        if section and result.name in section.reported_names:
            return preview, section.build_entry(result.name, result.mask_name, result.segmentation)
        return preview, None

    rendered = dict(
        zip(shown, executor.map(render_image, shown, lambda result: math.prod(result.size)), strict=True)
    )
    previews = {result.name: preview for result, (preview, _) in rendered.items()}
    environment = _create_environment()
    page = environment.get_template("report.html.jinja").generate(
        run=run,
        section=section and environment.from_string(section.template_path.read_text("utf-8")),
        entries=[(result, entry) for result, (_, entry) in rendered.items() if entry],
        with_thumbnails=ranked[:MAX_THUMBNAIL_COUNT],
        without_thumbnails=ranked[MAX_THUMBNAIL_COUNT:],
        max_list_length=MAX_LIST_LENGTH,
        previews=previews,
        count_instances=_count_instances,
        cutouts={
            key: [_create_cutout(result, instance, previews[result.name]) for result, instance in pairs]
            for key, pairs in representatives.items()
        },
    )
    write_durably(layout.report, b"".join(part.encode() for part in page))
    database.metadata.set("reported", version)


def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("coseg.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        css_color=get_css_color,
        format_count=format_count,
        relative_url=lambda path: "/".join(quote_from_bytes(bytes(Path(part))) for part in Path(path).parts),
        printable=escape_unprintable,
        data_url=lambda jpeg: "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
    )
    return environment


def _count_instances(result: PhotoResult, group: Group) -> list[tuple[ObjectClass, int]]:
    counts = Counter(instance.class_id for instance in result.instances)
    return [
        (object_class, counts[object_class.id]) for object_class in group.classes if object_class.id in counts
    ]


def _rank_instances(group: Group, class_id: int) -> list[tuple[PhotoResult, Instance]]:
    """Return each image's largest instance of the class, most confident first."""
    pairs = []
    for result in group.photos:
        if instances := [instance for instance in result.instances if instance.class_id == class_id]:
            pairs.append((result, max(instances, key=lambda instance: instance.area)))
    return sorted(pairs, key=lambda pair: -pair[0].confidence * pair[1].confidence)


def _create_cutout(result: PhotoResult, instance: Instance, preview: Preview) -> _CutoutThumbnail:
    left, top, right, bottom = np.multiply(
        instance.box.corners, np.tile(np.divide(preview.size, result.size), 2)
    )
    box = Box.from_corners(int(left), int(top), math.ceil(right), math.ceil(bottom))
    crop = Image.open(io.BytesIO(preview.jpeg)).crop(box.corners)
    return _CutoutThumbnail(
        result.name, encode_jpeg(crop), box, preview.outlines[result.instances.index(instance)]
    )
