"""Reading instance annotations from other tools: a COCO file, or a directory of LabelMe files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from coseg.core.errors import InputError, UnreadableError
from coseg.core.text import escape_unprintable
from coseg.io.annotations.coco import parse_coco
from coseg.io.annotations.dataset import AnnotationDataset, ImageShapes, build_dataset
from coseg.io.annotations.labelme import parse_labelme
from coseg.io.files import read_json


def is_annotation_path(path: Path) -> bool:
    """Whether `path` is a JSON file, or a directory that contains a COCO or LabelMe file."""
    if not path.is_dir():
        return path.suffix.lower() == ".json"
    return any(_is_annotation_document(read_json(file)) for file in _list_json_files(path))


def read_annotations(path: Path, names: Mapping[int, str] | None = None) -> AnnotationDataset:
    """Read one file, or every COCO and LabelMe file in a directory tree.

    Args:
        path: The file or directory.
        names: Existing class names by id. They supply the ids of classes that have none in their file.

    Raises:
        InputError: There are no annotations, or a file is invalid.
    """
    root, files = (path, _list_json_files(path)) if path.is_dir() else (path.parent, [path])
    images = [image for file in files for image in _read_file(file, root)]
    if not images:
        raise InputError(f"{escape_unprintable(path)} contains no COCO or LabelMe annotations.")
    return build_dataset(images, names or {})


def _list_json_files(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.rglob("*.json", case_sensitive=False)
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def _is_annotation_document(document: Any) -> bool:
    return isinstance(document, dict) and ("shapes" in document or "annotations" in document)


def _read_file(file: Path, root: Path) -> Iterator[ImageShapes]:
    if not _is_annotation_document(document := read_json(file)):
        return
    try:
        yield from (
            [parse_labelme(document, file, root)] if "shapes" in document else parse_coco(document, file)
        )
    except KeyError as error:
        raise UnreadableError(file, f"the field {error} is missing") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise UnreadableError(file, f"a field has the wrong type ({error})") from error
    except ValueError as error:
        raise UnreadableError(file, str(error)) from error
