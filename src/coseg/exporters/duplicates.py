"""Grouping near-duplicate images: copies, bursts, and resized, retouched or mirrored versions."""

from collections.abc import Sequence

import cv2
import numpy as np

from coseg.core.types import Array
from coseg.exporters.images import decode_oriented_image, open_source
from coseg.io.images import Photo
from coseg.storage.results import PhotoResult

_THUMBNAIL_SIZE = (64, 64)
_MIN_DRAFT_PIXELS = 2_000_000
_DESCRIPTOR_SIZE = (12, 12)
_NORM_EPSILON = 1e-3
_BATCH_SIZE = 256
_MIN_DESCRIPTOR_SIMILARITY = 0.5
_MIRROR_MARGIN = 0.05
"""By how much the mirrored descriptor must be more similar for the mirrored thumbnail to be verified."""
_MAX_REJECTED_CANDIDATES = 4
_BANDPASS_SIGMAS = (0.8, 2.5)
_MAX_SHIFT_PIXELS = 10
_MIN_TEMPLATE_STD = 0.5
_SCALES = (1.0, 1.07, 0.93, 1.15, 0.87)
_MIN_CORRELATION = 0.7
_MIN_CORRELATION_TO_RESCALE = _MIN_CORRELATION / 3


def create_thumbnail(image: Photo) -> Array:
    return cv2.cvtColor(image.pixels(_THUMBNAIL_SIZE), cv2.COLOR_RGB2GRAY)


def read_thumbnail(record: PhotoResult) -> Array:
    with open_source(record) as (image, _):
        if image.format in ("JPEG", "MPO") and image.width * image.height > _MIN_DRAFT_PIXELS:
            image.draft(None, _THUMBNAIL_SIZE)
        oriented, _ = decode_oriented_image(image)
    return create_thumbnail(Photo(oriented))


def group_duplicates(thumbnails: Sequence[Array]) -> Array:
    """Return a group id per thumbnail. Groups are the connected components of the near-duplicate relation.

    Low-resolution descriptors propose candidates, and template matching verifies each under a shift of up
    to a sixth of the image and a small change of scale. Descriptors alone would group all products on a
    white background.
    """
    descriptors = np.array([_compute_descriptor(thumbnail) for thumbnail in thumbnails])
    mirrored_descriptors = descriptors[:, :, ::-1].reshape(len(descriptors), -1)
    descriptors = descriptors.reshape(len(descriptors), -1)
    group_ids = np.arange(len(thumbnails))
    for start in range(0, len(thumbnails), _BATCH_SIZE):
        stop = start + _BATCH_SIZE
        direct_batch = descriptors[start:stop] @ descriptors[:stop].T
        mirrored_batch = mirrored_descriptors[start:stop] @ descriptors[:stop].T
        for index, (direct, mirrored) in enumerate(zip(direct_batch, mirrored_batch, strict=True), start):
            similarities = np.maximum(direct[:index], mirrored[:index])
            rejected_count = 0
            while index and rejected_count < _MAX_REJECTED_CANDIDATES:
                candidate = int(similarities.argmax())
                if similarities[candidate] <= _MIN_DESCRIPTOR_SIMILARITY:
                    break
                is_mirrored = direct[candidate] < mirrored[candidate] - _MIRROR_MARGIN
                query = thumbnails[index][:, ::-1] if is_mirrored else thumbnails[index]
                if _compute_correlation(query, thumbnails[candidate]) < _MIN_CORRELATION:
                    similarities[candidate] = 0
                    rejected_count += 1
                else:
                    group_ids[group_ids == group_ids[index]] = group_ids[candidate]
                    similarities[group_ids[:index] == group_ids[candidate]] = 0
    return group_ids


def _compute_correlation(query: Array, reference: Array) -> float:
    """Return the best normalized cross-correlation of the band-passed center of `query` with `reference`."""
    if np.array_equal(query, reference):
        return 1.0
    center = slice(_MAX_SHIFT_PIXELS, -_MAX_SHIFT_PIXELS)
    template, filtered = _apply_bandpass(query)[center, center], _apply_bandpass(reference)
    if template.std() < _MIN_TEMPLATE_STD:
        return 0.0
    correlation = 0.0
    for scale in _SCALES:
        scaled = cv2.resize(filtered, None, fx=scale, fy=scale)
        correlation = max(correlation, float(cv2.matchTemplate(scaled, template, cv2.TM_CCOEFF_NORMED).max()))
        if not _MIN_CORRELATION_TO_RESCALE < correlation < _MIN_CORRELATION:
            break
    return correlation


def _compute_descriptor(thumbnail: Array) -> Array:
    downscaled = cv2.resize(thumbnail.astype(np.float32), _DESCRIPTOR_SIZE, interpolation=cv2.INTER_AREA)
    centered = downscaled - downscaled.mean()
    return np.asarray(centered / (np.linalg.norm(centered) + _NORM_EPSILON))


def _apply_bandpass(thumbnail: Array) -> Array:
    fine, coarse = (
        cv2.GaussianBlur(thumbnail.astype(np.float32), (0, 0), sigma) for sigma in _BANDPASS_SIGMAS
    )
    return np.asarray(fine - coarse)
