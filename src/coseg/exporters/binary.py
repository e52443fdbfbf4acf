"""Binary masks with the values 0 and 255."""

from PIL import Image

from coseg.exporters.images import encode_png
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import FormatWriter


class BinaryMaskWriter(FormatWriter):
    def write_item(self, item: ExportItem) -> None:
        self.destination.write_file(
            item.image.mask_name, encode_png(Image.fromarray(item.render_binary_mask()))
        )
