"""Giving the classes of a group their project ids and names."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from coseg.core.constants import MAX_CLASSES
from coseg.core.text import format_default_name
from coseg.pipeline.class_matching import InstancesByImage, count_images_per_class, match_classes


def iterate_free_ids(used_ids: Collection[int], retired_ids: Collection[int] = ()) -> Iterator[int]:
    """Yield the lowest class ids first, and `retired_ids` last of all."""
    free_ids = set(range(1, MAX_CLASSES + 1)).difference(used_ids)
    return iter(sorted(free_ids, key=lambda class_id: (class_id in retired_ids, class_id)))


def select_provisional(instances: InstancesByImage) -> InstancesByImage:
    """Return the instances whose classes have no project id yet."""
    return {
        key: [instance for instance in items if instance.class_id > MAX_CLASSES]
        for key, items in instances.items()
    }


class ClassIdMapper:
    """Reconciles the class ids of one group: the models', the predecessor's, and those of other groups.

    A class that the project does not know yet has a provisional id above `MAX_CLASSES`, until `assign_ids`.

    Attributes:
        used_ids: The ids that a new class must not get.
        names: Class names from examples, a preset, a template or another group.
        previous_ids: For each class that continues one of the predecessor, the id that it had there. `None`
            means that all classes continue under their ids.
    """

    def __init__(self, used_ids: Iterable[int] = (), names: Mapping[int, str] | None = None) -> None:
        self.names = dict(names or {})
        self.used_ids = {*used_ids, *self.names}
        self.previous_ids: dict[int, int] | None = None
        self._provisional_ids = itertools.count(MAX_CLASSES + 1)

    def create_provisional_id(self) -> int:
        return next(self._provisional_ids)

    def continue_classes(self, previous_ids: Mapping[int, int]) -> None:
        """Add to `previous_ids`. After the first call, only the listed classes continue."""
        self.previous_ids = {**(self.previous_ids or {}), **previous_ids}

    def assign_ids(
        self, instances: InstancesByImage, matches: Mapping[int, int], retired_ids: Collection[int] = ()
    ) -> dict[int, int]:
        """Map provisional ids to project ids: by `matches`, or else to free ids by image count, then area."""
        provisional = select_provisional(instances)
        image_counts, areas = count_images_per_class(provisional), Counter[int]()
        for instance in itertools.chain.from_iterable(provisional.values()):
            areas[instance.class_id] += instance.area
        unmatched_ids = sorted(
            image_counts.keys() - matches.keys(),
            key=lambda class_id: (-image_counts[class_id], -areas[class_id], class_id),
        )
        self.used_ids.update(matches.values())
        class_ids = {
            **matches,
            **dict(zip(unmatched_ids, iterate_free_ids(self.used_ids, retired_ids), strict=False)),
        }
        self.used_ids.update(class_ids.values())
        return class_ids

    def get_known_names(self, previous_names: Mapping[int, str]) -> dict[int, str]:
        """Return `names`, over those of the predecessor's `previous_names` whose classes continue."""
        return self._get_continued_names(previous_names) | self.names

    def inherit_names(
        self,
        instances: InstancesByImage,
        previous_names: Mapping[int, str],
        source_instances: InstancesByImage,
        source_names: Mapping[int, str],
    ) -> None:
        """Give unnamed classes the unused names of the matching classes of another group or checkpoint."""
        known_names = self.get_known_names(previous_names)
        for class_id, source_id in match_classes(instances, source_instances).items():
            name = source_names.get(source_id)
            if name and class_id not in known_names and name not in known_names.values():
                self.names[class_id] = name

    def map_foreign_ids(
        self,
        source_ids: Iterable[int],
        source_names: Mapping[int, str],
        matches: Mapping[int, int],
        previous_names: Mapping[int, str],
    ) -> dict[int, int]:
        """Map another group's class ids to this one's: by name, or else by `matches`, or else to new ids."""
        class_ids = {}
        for source_id in sorted(source_ids):
            known_names = {**previous_names, **self.names}
            name, class_id = source_names.get(source_id), matches.get(source_id)
            if name in known_names.values():
                class_id = next(key for key, known_name in known_names.items() if known_name == name)
            elif class_id is None or (name and class_id in known_names):
                class_id = next(iterate_free_ids(self.used_ids), source_id)
            class_ids[source_id] = class_id
            self.used_ids.add(class_id)
            if name:
                self.names[class_id] = name
        return class_ids

    def resolve_names(
        self,
        present_ids: Iterable[int],
        previous_names: Mapping[int, str],
        requested_names: Mapping[int, str],
        previously_requested_names: Mapping[int, str],
    ) -> dict[int, str]:
        """Return the name of every class of the group.

        Args:
            present_ids: The classes that have instances.
            previous_names: The names of all classes of the predecessor.
            requested_names: The run's `names` option. A name overrides a later renaming only if it differs
                from that in `previously_requested_names`.
        """
        continued_ids = previous_names if self.previous_ids is None else self.previous_ids
        class_ids = sorted({*present_ids, *continued_ids, *self.names})
        custom_names = {key: name for key, name in previous_names.items() if name != format_default_name(key)}
        continued_names = self._get_continued_names(custom_names)
        known_names = continued_names | self.names
        overrides = {
            class_id: name
            for class_id, name in requested_names.items()
            if class_id in class_ids
            and (class_id not in continued_names or previously_requested_names.get(class_id) != name)
        }
        names = {key: name for key, name in known_names.items() if name not in overrides.values()} | overrides
        return {class_id: names.get(class_id, format_default_name(class_id)) for class_id in class_ids}

    def _get_continued_names(self, previous_names: Mapping[int, str]) -> dict[int, str]:
        if self.previous_ids is None:
            return dict(previous_names)
        return {new: previous_names[old] for new, old in self.previous_ids.items() if old in previous_names}
