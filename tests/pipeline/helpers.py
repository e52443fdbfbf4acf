"""Editing and inspecting projects of the images that `write_squares` makes."""

import numpy as np


def find_image(project, name):
    return project.photo(next(image.id for image in project.photos() if image.name == name))


def save_edit(project, name, class_ids, **options):
    """Save one square of each class in turn, under the instance ids 10, 20 and so on."""
    image, instance_map = find_image(project, name), np.zeros((40, 80), np.uint16)
    for index, class_id in enumerate(class_ids):
        instance_map[10:30, 20 * index + 2 : 20 * index + 18] = 10 * (index + 1) * (class_id > 0)
    classes = {10 * index: class_id for index, class_id in enumerate(class_ids, 1)}
    return project.save(image.id, instance_map, classes, image.revision, **options)


def read_states(project):
    return {image.name: (image.state, image.revision, image.confidence) for image in project.photos()}


def read_snapshot(project):
    """Return everything that a user can see of a project."""
    classes = {group: project.classes(group) for group in project.groups()}
    return read_states(project), classes, project.history
