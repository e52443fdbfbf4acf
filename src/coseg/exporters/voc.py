"""PASCAL VOC segmentation, as CVAT imports it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from coseg.core.constants import UNLABELED
from coseg.core.errors import OptionError
from coseg.core.text import escape_unprintable, format_count
from coseg.core.types import Array
from coseg.exporters.file_names import deduplicate_names, sanitize_name
from coseg.exporters.images import encode_portable_image
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import SPLIT_OPTIONS, TRAINING_OPTIONS, FormatWriter
from coseg.io.masks import encode_mask

_MAX_LABEL = UNLABELED - 1


def _create_palette() -> Array:
    """Bit `3 * level + channel` of an index becomes bit `7 - level` of that RGB channel."""
    bits = (np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3)) & 1
    return np.asarray((bits << np.array([[7], [6], [5]])).sum(axis=1), np.uint8)


_PALETTE = _create_palette()


class VocWriter(FormatWriter):
    """Classes and each image's instances are numbered consecutively, as VOC readers require."""

    options = (*SPLIT_OPTIONS, *TRAINING_OPTIONS)
    is_training_format = True

    def __post_init__(self) -> None:
        self._labels = {class_id: label for label, class_id in enumerate(self.selection.class_names, 1)}
        if len(self._labels) > _MAX_LABEL:
            raise OptionError(
                "classes", f"must select at most {_MAX_LABEL} for VOC, not {len(self._labels):,}."
            )

    def write_item(self, item: ExportItem) -> None:
        class_labels = [self._labels[instance.class_id] for instance in item.instances]
        label_maps = {"SegmentationClass": item.render_labels(class_labels)}
        if len(item.instances) <= _MAX_LABEL:
            label_maps["SegmentationObject"] = item.render_labels(range(1, len(item.instances) + 1))
        suffix, content = encode_portable_image(item.image, self.config.keep_metadata)
        self.destination.write_file(f"JPEGImages/{item.stem}{suffix}", content)
        for directory, label_map in label_maps.items():
            self.destination.write_file(f"{directory}/{item.stem}.png", encode_mask(label_map, _PALETTE))

    def write_dataset(self, results: Iterator[tuple[ExportItem, None]]) -> None:
        lines_by_subset, overflow_names = defaultdict(list), []
        for item, _ in results:
            lines_by_subset[item.subset or "default"].append(f"{item.stem}\n".encode())
            if len(item.instances) > _MAX_LABEL:
                overflow_names.append(escape_unprintable(item.image.name))
        for subset, lines in lines_by_subset.items():
            self.destination.write_file(f"ImageSets/Segmentation/{subset}.txt", lines)
        self.destination.write_file("labelmap.txt", self._encode_labelmap())
        if overflow_names:
            self.notes.append(
                f"VOC supports {_MAX_LABEL} instances per image, so there is only a class mask for "
                f"{format_count(len(overflow_names), 'image')}, such as {overflow_names[0]}."
            )

    def _encode_labelmap(self) -> Iterator[bytes]:
        """The file has no quoting, so characters that would break its syntax are replaced."""
        names = ["background", *self.selection.class_names.values()]
        safe_names = deduplicate_names(names, [sanitize_name(name).replace(":", "_") for name in names])
        for name, safe_name, color in zip(names, safe_names, _PALETTE, strict=False):
            if safe_name != name:
                self.notes.append(f'labelmap.txt cannot represent the name "{name}", and has "{safe_name}".')
            yield f"{safe_name}:{','.join(map(str, color))}::\n".encode()
