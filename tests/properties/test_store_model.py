"""Random sequences of edits, class changes, applies, undos and runs, checked against an in-memory model."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image

import coseg
from coseg.io.masks import read_id_map
from tests.pipeline.helpers import read_snapshot

IMAGE_COLORS = ["rr", "rg", "gr", "gb", "br"]
IMAGE_INDICES = st.integers(0, len(IMAGE_COLORS) - 1)
CHOICES = st.integers(0, 5)


class Correction(NamedTuple):
    mask: np.ndarray
    state: str
    is_edited: bool


class ProjectMachine(RuleBasedStateMachine):
    """Images are identified by their index in `IMAGE_COLORS`, with which their file names end."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        (self.root / "photos").mkdir()
        self.files, self.corrections, self.names = {}, {}, {}
        self.before_apply = None
        for image_index in range(4):
            self.write_image(image_index, "a")
        self.run_pipeline(None)
        self.version = self.project.version

    def teardown(self):
        shutil.rmtree(self.root)

    def write_image(self, image_index, prefix):
        pixels = np.full((8, 16, 3), 100 + image_index, np.uint8)
        for position, color in enumerate(IMAGE_COLORS[image_index]):
            pixels[2:6, 8 * position + 2 : 8 * position + 6] = 255 * np.eye(3)["rgb".index(color)]
        self.files[image_index] = self.root / "photos" / f"{prefix}{image_index}.png"
        self.files[image_index].parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(self.files[image_index])

    def read_images(self):
        return {int(image.name[-5]): image for image in self.project.each()}

    def choose_image(self, choice):
        images = list(self.read_images().items())
        return images[choice % len(images)]

    def choose_class(self, choice):
        classes = self.project.classes() or [self.project.add_class()]
        return classes[choice % len(classes)].id

    @rule(quality=st.sampled_from([None, "fast"]))
    def run_pipeline(self, quality):
        coseg.run(self.root / "photos", self.root / "out", quality=quality, workers=1)
        self.project, self.before_apply = coseg.Project(self.root / "out"), None
        assert self.read_images().keys() == self.files.keys()

    @rule(image_index=IMAGE_INDICES, prefix=st.sampled_from([None, "a", "A", "sub/é"]))
    def add_move_or_remove_image(self, image_index, prefix):
        if image_index in self.files and (prefix or len(self.files) > 2):
            self.files.pop(image_index).unlink()
        if prefix:
            self.write_image(image_index, prefix)
        self.run_pipeline(None)

    @precondition(lambda self: self.corrections.keys() & self.files.keys() and len(self.files) > 2)
    @rule()
    def run_without_corrected_image(self):
        image_index = min(self.corrections.keys() & self.files.keys())
        self.add_move_or_remove_image(image_index, None)
        self.add_move_or_remove_image(image_index, "back")

    @rule(choice=CHOICES, class_choice=CHOICES, width=st.integers(0, 16), write_masks=st.booleans())
    def edit_image(self, choice, class_choice, width, write_masks):
        (image_index, image), class_id = self.choose_image(choice), self.choose_class(class_choice)
        instance_map = np.zeros((8, 16), np.uint16)
        instance_map[1:7, :width] = 9
        saved = self.project.save(image.id, instance_map, {9: class_id}, image.revision, write_masks)
        self.corrections[image_index] = Correction(instance_map // 9 * class_id, "edited", True)
        self.project = coseg.Project(self.root / "out")
        if saved.revision != image.revision:
            with pytest.raises(coseg.ConflictError):
                self.project.reset(image.id, image.revision)

    @rule(choice=CHOICES, accepted=st.booleans())
    def accept_image(self, choice, accepted):
        image_index, image = self.choose_image(choice)
        self.project.accept(image.id, image.revision, accepted)
        is_edited = image_index in self.corrections and self.corrections.pop(image_index).is_edited
        if accepted or is_edited:
            state = "accepted" if accepted else "edited"
            self.corrections[image_index] = Correction(image.segmentation.mask, state, is_edited)

    @rule(choice=CHOICES)
    def reset_image(self, choice):
        image_index, image = self.choose_image(choice)
        self.project.reset(image.id, image.revision)
        self.corrections.pop(image_index, None)

    @rule(choice=CHOICES, is_new=st.booleans())
    def name_class(self, choice, is_new):
        class_id = self.project.add_class().id if is_new else self.choose_class(choice)
        self.names[class_id] = name = f"named at {self.project.version}"
        self.project.rename_class(class_id, name)

    @rule(choice=CHOICES, target_choice=CHOICES)
    def merge_or_delete_class(self, choice, target_choice):
        removed, target = self.choose_class(choice), self.choose_class(target_choice)
        before = self.read_masks()
        if removed == target:
            self.project.delete_class(removed)
            target = 0
        else:
            self.project.merge_classes(removed, target)
        self.names.pop(removed, None)
        self.before_apply = None
        for image_index, correction in self.corrections.items():
            self.corrections[image_index] = correction._replace(
                mask=np.where(correction.mask == removed, target, correction.mask)
            )
        for image_index, mask in self.read_masks().items():
            assert np.array_equal(mask, np.where(before[image_index] == removed, target, before[image_index]))

    @precondition(lambda self: self.corrections.keys() & self.files.keys())
    @rule()
    def apply_corrections(self):
        before, history = self.read_masks(), self.project.history
        self.project.apply()
        if self.project.history != history:
            self.before_apply = {
                image_index: mask
                for image_index, mask in before.items()
                if image_index not in self.corrections
            }

    @rule(choice=CHOICES, target_choice=CHOICES)
    def remove_class_and_undo(self, choice, target_choice):
        removed, target = self.choose_class(choice), self.choose_class(target_choice)
        before = read_snapshot(self.project)
        if removed == target:
            self.project.delete_class(removed)
        else:
            self.project.merge_classes(removed, target)
        self.project.undo()
        assert read_snapshot(self.project) == before

    @precondition(lambda self: self.corrections.keys() & self.files.keys())
    @rule()
    def run_on_wrong_directory(self):
        self.run_pipeline(None)
        before = read_snapshot(self.project)
        images = [np.full((8, 16, 3), level, np.uint8) for level in (10, 20)]
        coseg.run(images, self.root / "out", workers=1)
        self.run_pipeline(None)
        assert read_snapshot(self.project) == before

    @precondition(lambda self: self.before_apply is not None)
    @rule()
    def undo_apply(self):
        self.project.undo_apply()
        for image_index, mask in self.read_masks().items():
            if image_index in self.before_apply and image_index not in self.corrections:
                assert np.array_equal(mask, self.before_apply[image_index])
        self.before_apply = None

    def read_masks(self):
        return {image_index: image.segmentation.mask for image_index, image in self.read_images().items()}

    @invariant()
    def check_corrections_and_files(self):
        images, names = (
            self.read_images(),
            {object_class.id: object_class.name for object_class in self.project.classes()},
        )
        for image_index, image in images.items():
            correction, mask = self.corrections.get(image_index), image.segmentation.mask
            assert image.state == (correction.state if correction else "automatic")
            assert not correction or np.array_equal(mask, correction.mask)
            assert np.array_equal(read_id_map(image.mask_path), mask)
            assert np.array_equal(read_id_map(image.instances_path), image.instance_map)
            assert {instance.class_id for instance in image.instances} <= names.keys()
        mask_paths = {path for path in (self.root / "out" / "masks").rglob("*") if path.is_file()}
        assert mask_paths == {image.mask_path for image in images.values()}
        assert not (self.root / "out" / "altered").exists()
        # A class that no correction uses may be dropped with its images, and then loses its name.
        corrected_ids = {
            class_id for correction in self.corrections.values() for class_id in correction.mask.flat
        }
        self.names = {
            class_id: name
            for class_id, name in self.names.items()
            if class_id in corrected_ids or names.get(class_id) == name
        }
        assert self.names.items() <= names.items()

    @invariant()
    def check_database_integrity(self):
        assert self.project.version >= self.version
        self.version = self.project.version
        with closing(sqlite3.connect(self.root / "out" / "coseg.sqlite")) as connection:
            assert connection.execute("PRAGMA foreign_key_check").fetchall() == []


def test_no_operation_sequence_loses_an_edit(mock_method, case_multiplier):
    run_state_machine_as_test(
        ProjectMachine, settings=settings(max_examples=15 * case_multiplier, stateful_step_count=20)
    )
