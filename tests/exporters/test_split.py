import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

import coseg
from coseg.exporters.duplicates import create_thumbnail, group_duplicates
from coseg.io.images import Photo


def create_texture(seed):
    noise = np.random.default_rng(seed).integers(70, 190, (12, 12), np.uint8)
    coarse = cv2.resize(noise[:4, :4], (120, 120), interpolation=cv2.INTER_CUBIC)
    return Image.fromarray(coarse // 2 + cv2.resize(noise, (120, 120), interpolation=cv2.INTER_CUBIC) // 2)


def group_images(images):
    return group_duplicates([create_thumbnail(Photo(image)) for image in images])


def test_transformed_copies_form_one_group():
    images = []
    for image in map(Image.fromarray, (data.chelsea(), data.coffee(), data.astronaut())):
        width, height = image.size
        images += [
            image,
            image.reduce(3),
            image.point(lambda intensity: intensity * 0.7),
            image.crop((width // 20, height // 20, width, height)),
            image.rotate(2),
            ImageOps.mirror(image),
        ]
    group_ids = group_images(images).reshape(3, -1)
    assert (group_ids == group_ids[:, :1]).all()
    assert len(set(group_ids[:, 0])) == 3


def test_different_objects_on_white_are_not_grouped():
    images = [Image.new("L", (160, 160), 255) for _ in range(8)]
    angles = 2 * np.pi * np.arange(9) / 9
    for seed, image in enumerate(images):
        radii = np.random.default_rng(seed).uniform(35, 60, (9, 1))
        polygon = 60 + radii * np.c_[np.cos(angles), np.sin(angles)]
        mask = cv2.fillPoly(np.zeros((120, 120), np.uint8), [polygon.astype(int)], 255)
        image.paste(create_texture(seed), (20, 20), Image.fromarray(mask))
    assert len(set(group_images(images))) >= 7


@pytest.fixture
def burst_project(tmp_path, create_project):
    """Ten scenes of three frames each. Only scene 0 has the green class."""
    (tmp_path / "photos").mkdir()
    for scene in range(10):
        for frame in range(3):
            crop = create_texture(scene).crop((2 * frame, frame, 112 + 2 * frame, 112 + frame))
            pixels = np.array(crop.convert("RGB"))
            pixels[:6, :6] = (0, 255, 0) if scene == 0 else (255, 0, 0)
            Image.fromarray(pixels).save(tmp_path / "photos" / f"{scene}-{frame}.png")
    return create_project({})


def test_split_is_seeded_keeps_bursts_together_and_trains_on_every_class(burst_project, tmp_path):
    seeds = [*range(8), 0]
    splits = [
        coseg.export(burst_project, tmp_path / "dataset", "yolo", seed=seed).validation for seed in seeds
    ]
    assert splits[0] == splits[-1]
    assert len(set(splits)) > 4
    for names in splits:
        scenes = {name[0] for name in names}
        assert (len(names), len(scenes)) == (6, 2)
        assert "0" not in scenes
    assert sorted(path.name for path in (tmp_path / "dataset/images/val").iterdir()) == list(splits[0])
    assert len(list((tmp_path / "dataset/labels/train").iterdir())) == 24

    coseg.export(burst_project, tmp_path / "voc", "voc", val=0.2)
    stems = (tmp_path / "voc/ImageSets/Segmentation/val.txt").read_text().split()
    assert [f"{stem}.png" for stem in stems] == list(splits[0])


def test_single_duplicate_group_is_not_split_and_gives_note(create_project, tmp_path):
    result = coseg.export(create_project({"a.png": "rr", "b.png": "rr"}), tmp_path / "dataset", "yolo")
    assert not result.validation
    assert any("validation subset is empty" in note for note in result.notes)
