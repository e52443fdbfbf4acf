"""The baseline of `export`, which runs in the readers' environment and writes COCO with supervision.

python export_baseline.py IMAGE_DIRECTORY INSTANCE_DIRECTORY DESTINATION
"""

import sys
from pathlib import Path

import numpy as np
import supervision
from PIL import Image


def main(image_directory: Path, instance_directory: Path, destination: Path) -> None:
    annotations = {}
    for path in sorted(image_directory.iterdir()):
        ids = np.asarray(Image.open(instance_directory / f"{path.stem}.png"))
        masks = ids == np.arange(1, int(ids.max()) + 1, dtype=ids.dtype)[:, None, None]
        boxes, class_ids = supervision.mask_to_xyxy(masks), np.zeros(len(masks), int)
        annotations[str(path)] = supervision.Detections(boxes, mask=masks, class_id=class_ids)
    dataset = supervision.DetectionDataset(["object"], list(annotations), annotations)
    if destination.suffix:
        dataset.as_coco(annotations_path=str(destination))
    else:
        dataset.as_coco(str(destination / "images"), str(destination / "annotations.json"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
