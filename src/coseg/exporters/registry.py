"""The writer of each export format."""

from collections.abc import Mapping

from coseg.core.constants import ExportFormat
from coseg.exporters import binary, coco, colmap, csv, cutout, labelme, nerfstudio, voc, yolo
from coseg.exporters.writer import FormatWriter

FORMATS: Mapping[ExportFormat, type[FormatWriter]] = {
    "coco": coco.CocoWriter,
    "yolo": yolo.YoloSegmentWriter,
    "yolo-boxes": yolo.YoloBoxWriter,
    "labelme": labelme.LabelMeWriter,
    "voc": voc.VocWriter,
    "colmap": colmap.ColmapWriter,
    "nerfstudio": nerfstudio.NerfstudioWriter,
    "cutout": cutout.CutoutWriter,
    "binary": binary.BinaryMaskWriter,
    "csv": csv.CsvWriter,
}
