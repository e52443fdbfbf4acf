"""A table with one row per instance."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from coseg.core.text import escape_unprintable
from coseg.exporters.selection import ExportItem
from coseg.exporters.writer import FormatWriter

# Excel needs the byte order mark to detect UTF-8.
_HEADER = codecs.BOM_UTF8 + (
    b"photo,photo_width,photo_height,state,instance,class_id,class_name,x,y,width,height,area,confidence\r\n"
)
# In locales with a decimal comma, spreadsheets also start a cell at each semicolon.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NON_TEXT_VALUE = re.compile(
    rf"true|false|(?=.*\d)(?:[-+\d\s.,:/%$()e]|[ap]m)+|{_MONTH}[-\s]?\d+|\d+[-\s]?{_MONTH}", re.I
)


class CsvWriter(FormatWriter):
    file_suffix = ".csv"
    file_signature = _HEADER

    def write_item(self, item: ExportItem) -> bytes:
        image, rows = item.image, io.StringIO()
        image_cells = [_escape_cell(image.name), *image.size, image.state]
        writer = csv.writer(rows, quoting=csv.QUOTE_NONNUMERIC)
        for instance in item.instances:
            class_name = _escape_cell(self.selection.class_names[instance.class_id])
            measurements = [*instance.box, instance.area, round(instance.confidence, 4)]
            writer.writerow([*image_cells, instance.id, instance.class_id, class_name, *measurements])
        return rows.getvalue().encode()

    def write_dataset(self, results: Iterator[tuple[ExportItem, bytes]]) -> None:
        self.destination.write_file("instances.csv", chain([_HEADER], (rows for _, rows in results)))


def _escape_cell(name: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would parse as a formula, number, date or boolean."""
    text = _FORMULA_START.sub(r"\1'", escape_unprintable(name))
    return f"'{text}" if _NON_TEXT_VALUE.fullmatch(text) else text
