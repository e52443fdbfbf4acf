"""Discovering the classes that are too rare to appear in one sample."""

from collections.abc import Collection, Sequence

from coseg.discovery.method import Method
from coseg.pipeline.cascade import ModelCascade, select_reference_images
from coseg.pipeline.class_matching import count_images_per_class, match_parent_classes
from coseg.pipeline.config import RunConfig
from coseg.pipeline.indexing import ImageRecord

_RARE_CLASS_FRACTION = 0.01
_MIN_IMAGE_COUNT = 3
_MAX_EXPECTED_OCCURRENCES = 24
"""Stop when a class in `_RARE_CLASS_FRACTION` of the images has this expected count in the samples since
the last new class."""
_MAX_ITERATIONS = 24


def discover_rare_classes(
    cascade: ModelCascade,
    method: Method,
    config: RunConfig,
    images: Sequence[ImageRecord],
    sampled_hashes: Collection[str],
) -> None:
    """Add stages that are fitted to samples of the empty images, among which a rare class is less rare.

    The images in `sampled_hashes` have been in a sample already, and only fill up later ones. Each sample
    also has reference images of every known class, so that missed members of those form no new class.
    """
    runner, sampled, expected_occurrences = cascade.runner, set(sampled_hashes), 0.0
    for _ in range(_MAX_ITERATIONS):
        known, empty_images = cascade.get_instances(), cascade.select_empty_images(images)
        empty_hashes = {image.content_hash for image in empty_images}
        unsampled = empty_hashes - sampled
        max_new_count = (config.class_count or len(images)) - len(count_images_per_class(known))
        if (
            not unsampled
            or len(empty_images) < _MIN_IMAGE_COUNT
            or expected_occurrences >= _MAX_EXPECTED_OCCURRENCES
            or max_new_count <= 0
        ):
            return
        references = select_reference_images(known, method.sample_size)
        eligible = empty_hashes.union(references)
        sample = runner.draw_sample(
            method, [image for image in images if image.content_hash in eligible], [references, unsampled]
        )
        drawn = {image.content_hash for image in sample}
        sampled |= drawn
        expected_occurrences += (
            len(drawn & unsampled) * _RARE_CLASS_FRACTION * len(images) / len(empty_images)
        )
        model = runner.fit_model(method, config.fingerprint, sample)
        if not model.learned.class_count:
            continue
        predicted = {
            key: prediction.instances for key, prediction in runner.segment_images(model, sample, {}).items()
        }
        known_ids = match_parent_classes({key: predicted.get(key, ()) for key in references}, known)
        image_counts = count_images_per_class(
            {key: items for key, items in predicted.items() if key not in references}
        )
        new_ids = [
            class_id
            for class_id, count in image_counts.most_common()
            if class_id not in known_ids and count >= _MIN_IMAGE_COUNT
        ][:max_new_count]
        if new_ids:
            discarded = {
                class_id: 0 for class_id in range(1, model.learned.class_count + 1) if class_id not in new_ids
            }
            cascade.run_stage(model, discarded | known_ids, empty_images)
            expected_occurrences = 0
