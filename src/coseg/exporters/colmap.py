"""Masks for COLMAP's `--ImageReader.mask_path`, and copies of the images if it cannot read the originals."""

from collections.abc import Iterator

from PIL import Image

from coseg.core.text import escape_unprintable, format_count
from coseg.exporters.file_names import deduplicate_names
from coseg.exporters.images import (
    copy_stored_image,
    encode_oriented_image,
    encode_png,
    open_source,
    restore_stored_orientation,
)
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import FormatWriter

_READABLE_FORMATS = ("JPEG", "MPO", "PNG", "BMP", "PPM", "TIFF")


class ColmapWriter(FormatWriter):
    """COLMAP ignores EXIF orientation, and detects features where the mask is nonzero.

    It reads all images from one directory, so if any must be converted, the others are copied there too.
    """

    options = ("keep_metadata",)
    defaults_to_first_class = True

    def __post_init__(self) -> None:
        self._source_names = {image.name.casefold() for image in self.selection.project_images}
        # The masks mirror the source's subdirectories, and COLMAP would read masks in `images` as images.
        names = [*{name.partition("/")[0] for name in self._source_names}, "images"]
        self._copy_directory = deduplicate_names(names, names)[-1]
        self._image_directory = self.selection.image_directory

    def write_item(self, item: ExportItem) -> bool:
        """Return whether the image was converted."""
        name, mask = item.image.name, item.render_binary_mask()
        with open_source(item.image) as (image, _):
            needs_conversion = image.format not in _READABLE_FORMATS
            if needs_conversion:
                suffix, content = encode_oriented_image(image, self.config.keep_metadata, keep_camera=True)
                aligned_mask = Image.fromarray(mask)
            else:
                aligned_mask = restore_stored_orientation(mask, image)
        if needs_conversion:
            while name.casefold() in self._source_names:
                name += suffix
            self.destination.write_file(f"{self._copy_directory}/{name}", content)
        self.destination.write_file(f"{name}.png", encode_png(aligned_mask))
        return needs_conversion

    def write_dataset(self, results: Iterator[tuple[ExportItem, bool]]) -> None:
        is_converted = dict(results)
        if not (converted_count := sum(is_converted.values())):
            return
        for item in is_converted:
            if not is_converted[item]:
                content = copy_stored_image(item.image, self.config.keep_metadata)
                self.destination.write_file(f"{self._copy_directory}/{item.image.name}", content)
        self._image_directory = self.destination.path / self._copy_directory
        self.notes.append(
            f"Converted {format_count(converted_count, 'image')} that COLMAP cannot read. "
            f"Use {escape_unprintable(self._image_directory)} as its --image_path."
        )

    def get_next_command(self) -> tuple[str, ...]:
        return (
            *("colmap", "feature_extractor"),
            *("--database_path", str(self.destination.path / "database.db")),
            *("--image_path", str(self._image_directory)),
            *("--ImageReader.mask_path", str(self.destination.path)),
        )
