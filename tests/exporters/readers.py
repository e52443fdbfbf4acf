"""Loads exports with third-party tools. It runs in their environment, where coseg is not installed.

`python readers.py DIRECTORY` reads each export in DIRECTORY that `READERS` names, and writes read.json and
read.npz there. DIRECTORY/commands.json holds the next command of each export. Each reader yields an image's
name, its pixels as the tool decodes them, and its instances as labels and masks.
"""

import json
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np


def read_yolo(directory):
    import supervision

    for subset in ("train", "val"):
        paths = directory / "images" / subset, directory / "labels" / subset, directory / "data.yaml"
        dataset = supervision.DetectionDataset.from_yolo(*map(str, paths))
        for path, bgr, detections in dataset:
            shapes = detections.xyxy if detections.mask is None else detections.mask
            labels = (
                [dataset.classes[class_id] for class_id in detections.class_id] if len(detections) else []
            )
            yield Path(path).name, bgr[..., ::-1], list(zip(labels, shapes, strict=True))


def read_labelme(directory):
    # Importing labelme loads its GUI libraries, which its reader does not use.
    sys.modules.update(dict.fromkeys(["onnxruntime", "PySide6"], MagicMock()))
    from labelme._label_file import read_label_file
    from labelme._utils import img_data_to_pil, shapes_to_label

    for path in directory.rglob("[!.]*.json"):
        annotation = read_label_file(filename=str(path))
        rgb = np.asarray(img_data_to_pil(annotation.image_data))
        names = sorted({shape["label"] for shape in annotation.shapes})
        classes, ids = shapes_to_label(
            img_shape=rgb.shape,
            shapes=annotation.shapes,
            label_name_to_value={name: index for index, name in enumerate(names)},
        )
        instances = [(names[classes[ids == index][0]], ids == index) for index in range(1, ids.max() + 1)]
        yield (path.parent / annotation.image_path).relative_to(directory).as_posix(), rgb, instances


def read_datumaro(directory, format):
    from datumaro import AnnotationType, Dataset

    dataset = Dataset.import_from(str(directory), format)
    labels = dataset.categories()[AnnotationType.label]
    for item in dataset:
        masks = [entry for entry in item.annotations if entry.type == AnnotationType.mask]
        instances = [(labels[mask.label].name, mask.image > 0) for mask in masks]
        name = item.id + Path(item.media.path).suffix
        yield (
            name,
            item.media.data[..., ::-1],
            [(label, mask) for label, mask in instances if label != "background"],
        )


def read_colmap(directory):
    """Yield the pixels that COLMAP decodes, and its keypoints with and without the masks."""
    import pycolmap

    pycolmap.logging.minloglevel = 3
    command = json.loads((directory.parent / "commands.json").read_text())[directory.name]
    arguments = dict(zip(command[2::2], map(Path, command[3::2]), strict=True))
    image_directory, mask_path, keypoints = (
        arguments["--image_path"],
        arguments["--ImageReader.mask_path"],
        {},
    )
    for label in ("all", "masked"):
        options = pycolmap.ImageReaderOptions(**({"mask_path": mask_path} if label == "masked" else {}))
        path = directory.parent / f"{directory.name}-{label}.db"
        threads = pycolmap.FeatureExtractionOptions(num_threads=1)
        pycolmap.extract_features(path, image_directory, reader_options=options, extraction_options=threads)
        with pycolmap.Database.open(path) as database:
            for image in database.read_all_images():
                keypoints.setdefault(image.name, []).append(
                    (label, database.read_keypoints(image.image_id)[:, :2])
                )
    for name, features in keypoints.items():
        yield name, pycolmap.Bitmap.read(image_directory / name, as_rgb=True).to_array(), features


READERS = {
    "yolo": read_yolo,
    "yolo-boxes": read_yolo,
    "labelme": read_labelme,
    "voc": lambda directory: read_datumaro(directory, "voc_segmentation"),
    "coco": lambda directory: read_datumaro(directory, "coco_instances"),
    "coco-split": lambda directory: read_datumaro(directory, "coco_instances"),
    "colmap": read_colmap,
    "colmap-mixed": read_colmap,
}

if __name__ == "__main__":
    root, index, arrays = Path(sys.argv[1]), {}, []
    for format, read in READERS.items():
        for name, rgb, instances in read(root / format):
            index.setdefault(format, {})[name] = len(arrays), [label for label, _ in instances]
            arrays += [rgb, *(shape for _, shape in instances)]
    (root / "read.json").write_text(json.dumps(index))
    np.savez(root / "read.npz", *arrays)
