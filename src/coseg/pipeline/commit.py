"""Committing a finished run to the database. Only rows that differ are written."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from coseg.pipeline.class_matching import count_images_per_class, match_classes, read_group_instances
from coseg.pipeline.strategies import GroupResult
from coseg.storage.database import Database
from coseg.storage.repositories.annotations import CorrectionRow, ExampleRow
from coseg.storage.repositories.images import ImageRow


def commit_run(
    database: Database, results: Sequence[GroupResult], requested_names: Mapping[int, str]
) -> None:
    """Replace the stored results. Call it in one transaction, so that a killed run changes nothing."""
    change_count, has_modifications = database.change_count, database.groups.has_modifications()
    # These read the groups of the previous run, which `_transfer_groups` replaces.
    for result in results:
        _inherit_names(database, result)
    adopted = _adopt_corrections(database, results)
    _transfer_groups(database, results)
    _save_images(database, results)
    for correction in adopted:
        database.corrections.save(correction)
    for result in results:
        name, predecessor = result.context.name, result.context.predecessor
        database.groups.save_state(name, result.state)
        for image, labels, segmentation in result.examples:
            segmentation_id = database.segmentations.add(segmentation) if segmentation else None
            database.examples.save(ExampleRow(name, image.content_hash, segmentation_id, labels))
        previously_requested = (
            dict(enumerate(predecessor.settings.get("names", ()), 1)) if predecessor else {}
        )
        class_names = result.cascade.mapper.resolve_names(
            database.classes.read_used_ids(name),
            database.classes.read_names(name),
            requested_names,
            previously_requested,
        )
        database.classes.replace_names(name, class_names)
        # Names that come with a refit may belong to a mistaken command, so they do not count as the user's
        # work if earlier work exists.
        is_deliberate = result.is_resumed_in_place or not predecessor or not has_modifications
        if requested_names and requested_names != previously_requested and is_deliberate:
            database.groups.mark_modified(name)
    database.corrections.update_image_names()
    if database.change_count > change_count or database.models.has_predictions():
        database.groups.prune_checkpoints()
        database.delete_unreferenced_rows()


def _read_previous_names(database: Database, result: GroupResult) -> dict[int, str]:
    return (
        {} if result.predecessor_name is None else database.classes.read_custom_names(result.predecessor_name)
    )


def _inherit_names(database: Database, result: GroupResult) -> None:
    if not result.context.related_groups:
        return
    mapper, instances = result.cascade.mapper, result.cascade.get_instances()
    previous_names, class_ids = (
        _read_previous_names(database, result),
        count_images_per_class(instances).keys(),
    )
    for group in result.context.related_groups:
        source_names = database.classes.read_custom_names(group.name)
        if source_names and class_ids - mapper.get_known_names(previous_names).keys():
            mapper.inherit_names(
                instances, previous_names, read_group_instances(database, group.name), source_names
            )


def _adopt_corrections(database: Database, results: Sequence[GroupResult]) -> list[CorrectionRow]:
    """Return copies, in their new groups' class ids, of the corrections that no predecessor passes on."""
    corrections = database.corrections.read_rows()
    inherited = {(result.predecessor_name, key) for result in results for key in result.cascade.predictions}
    inherited_hashes = {row.content_hash for row in corrections if (row.group, row.content_hash) in inherited}
    # Of several corrections of one image, the latest is used.
    unclaimed = {
        row.content_hash: row for row in reversed(corrections) if row.content_hash not in inherited_hashes
    }
    adopted = []
    for result in results:
        rows_by_source = defaultdict(list)
        for content_hash in sorted(unclaimed.keys() & result.cascade.predictions.keys()):
            rows_by_source[unclaimed[content_hash].group].append(unclaimed[content_hash])
        mapper = result.cascade.mapper
        if rows_by_source and (predecessor := result.predecessor_name) is not None:
            mapper.used_ids.update(
                database.classes.read_names(predecessor), database.steps.read_removed_class_ids(predecessor)
            )
        for source, rows in rows_by_source.items():
            instances = database.segmentations.read_instances(row.segmentation_id for row in rows)
            corrected = {row.content_hash: instances[row.segmentation_id] for row in rows}
            class_ids = mapper.map_foreign_ids(
                count_images_per_class(corrected),
                database.classes.read_custom_names(source),
                match_classes(
                    {**read_group_instances(database, source), **corrected}, result.cascade.get_instances()
                ),
                _read_previous_names(database, result),
            )
            for row in rows:
                segmentation_id = database.segmentations.add_remapped(row.segmentation_id, class_ids)
                adopted.append(row._replace(group=result.context.name, segmentation_id=segmentation_id))
    return adopted


def _transfer_groups(database: Database, results: Sequence[GroupResult]) -> None:
    """Give each result a group with the rows of its predecessor, and checkpoint the groups that end."""
    groups = database.groups
    resumed = {result.predecessor_name or "" for result in results if result.is_resumed}
    in_place = {result.context.name for result in results if result.is_resumed_in_place}
    replaced = set(groups.list_names()) - in_place
    ended = sorted(replaced - resumed)
    if any(_has_user_work(database, name) for name in ended):
        for name in ended:
            groups.create_checkpoint(name)
    # Groups may exchange names, so the new ones get temporary names until the old ones are deleted.
    new_groups = {
        f"/new/{result.context.name}": result for result in results if not result.is_resumed_in_place
    }
    for temporary_name, result in new_groups.items():
        if result.predecessor_name is None:
            groups.save_state(temporary_name, result.state)
        else:
            groups.copy(result.predecessor_name, temporary_name, with_results=result.is_resumed)
    for name in replaced | (resumed - in_place):
        groups.delete(name)
    for temporary_name, result in new_groups.items():
        groups.rename(temporary_name, result.context.name)
    successor_hashes: defaultdict[str | None, set[str]] = defaultdict(set)
    for result in results:
        successor_hashes[result.predecessor_name].update(result.cascade.predictions)
    for result in results:
        name, hashes = result.context.name, result.cascade.predictions.keys()
        if result.is_resumed_in_place:
            database.images.retain_absent(name, hashes)
        # When a group is split, each image's rows go only to the part that has the image.
        if result.context.predecessor and (
            moved_hashes := successor_hashes[result.predecessor_name] - hashes
        ):
            groups.remove_members(name, moved_hashes)


def _has_user_work(database: Database, group: str) -> bool:
    return bool(
        database.corrections.read_rows(group)
        or database.classes.read_custom_names(group)
        or database.groups.get_state(group).is_corrected
    )


def _save_images(database: Database, results: Sequence[GroupResult]) -> None:
    rows: list[ImageRow] = []
    for result in results:
        for image in result.images:
            source, content_hash = image.input, image.content_hash
            path = str(source.path) if source.path else None
            segmentation_id = result.cascade.save_remapped_prediction(content_hash)
            rows.append(
                ImageRow(
                    source.name,
                    result.context.name,
                    len(rows),
                    content_hash,
                    image.file_hash,
                    path,
                    source.mask_name,
                    *image.size,
                    segmentation_id,
                )
            )
            if image.pixel_hash:
                database.images.save_pixel_hash(content_hash, image.pixel_hash, image.size)
    database.images.replace_rows(rows)
