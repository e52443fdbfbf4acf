"""RGBA cutouts at the resolution of the source image."""

import cv2
import numpy as np
from PIL import Image

from coseg.core.box import Box
from coseg.core.types import Array
from coseg.exporters.images import decode_oriented_image, encode_png, open_source
from coseg.exporters.metadata import ImageMetadata
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import FormatWriter
from coseg.refinement.matting import compute_edge_radius, create_cutout, get_context_slices


class CutoutWriter(FormatWriter):
    options = ("per_instance", "keep_metadata")

    def write_item(self, item: ExportItem) -> None:
        if self.config.per_instance and not item.instances:
            return
        rgb, metadata = self._decode_image(item)
        if not self.config.per_instance:
            self._write_cutout(
                item.image.mask_name, create_cutout(rgb, item.render_binary_mask() > 0), metadata
            )
            return
        edge_radius = compute_edge_radius(rgb.shape)
        for instance, instance_mask in list(item.iter_masks()):
            rows, columns = get_context_slices(instance.box, edge_radius)
            crop = rgb[rows, columns]
            mask = np.zeros(crop.shape[:2], bool)
            mask[instance.box.translate(-columns.start, -rows.start).slices] = instance_mask
            rgba = create_cutout(crop, mask, edge_radius)
            bounds = Box(*cv2.boundingRect(np.maximum(rgba[..., 3], mask).astype(np.uint8)))
            name = f"{item.image.mask_name.removesuffix('.png')}_{instance.id}.png"
            self._write_cutout(name, rgba[bounds.slices], metadata)

    def _decode_image(self, item: ExportItem) -> tuple[Array, ImageMetadata]:
        """Pillow's copies of the pixels are freed on return, before the matting allocates its own."""
        with open_source(item.image) as (image, _):
            oriented, metadata = decode_oriented_image(image, self.config.keep_metadata)
        return np.asarray(oriented), metadata

    def _write_cutout(self, name: str, rgba: Array, metadata: ImageMetadata) -> None:
        self.destination.write_file(
            name, encode_png(Image.fromarray(rgba), **metadata.get_save_options("PNG"))
        )
