"""The options `examples`, `scribbles` and `like`."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.core.atomic import write_atomically
from coseg.io.masks import encode_mask, read_id_map
from tests.pipeline.helpers import find_image, save_edit

pytestmark = pytest.mark.usefixtures("mock_method")


@pytest.fixture
def write_labels(tmp_path):
    def write_labels(name, pixels, directory="examples"):
        path = tmp_path / directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        return path.parent

    return write_labels


def create_labels(*values, inset=0):
    """Return a label image with one of `values`, an id or a color, on each square."""
    pixels = np.zeros((40, 80, *np.shape(values[0])), np.uint8)
    for index, value in enumerate(values):
        pixels[10 + inset : 30 - inset, 20 * index + 2 + inset : 20 * index + 18 - inset] = value
    return pixels


@pytest.mark.parametrize(
    ("values", "class_id"), [((0, 1), 1), ((0, 255), 1), ((0, 7), 7), (((0, 0, 0), (200, 30, 90)), 1)]
)
def test_examples_define_classes_and_are_output_unchanged(
    image_directory, output_directory, write_labels, read_square_ids, values, class_id
):
    example = create_labels(*values)
    example[0, 0] = values[1]
    run = coseg.run(image_directory, output_directory, examples=write_labels("b.png", example))
    assert [read_square_ids(output_directory, name) for name in ("a.png", "sub/c é.png")] == [
        [0, 0, 0, 0],
        [class_id, 0, 0, 0],
    ]
    assert np.array_equal(
        read_id_map(output_directory / "masks" / "b.png"), class_id * np.atleast_3d(example).any(axis=2)
    )
    assert [(image.name, len(image.instances)) for image in run.photos if image.state == "accepted"] == [
        ("b.png", 2)
    ]


def test_example_cannot_be_unaccepted(image_directory, output_directory, write_labels):
    project = coseg.Project.start(
        image_directory, output_directory, examples=write_labels("b.png", create_labels(0, 1))
    )
    (example,) = (image for image in project.photos() if image.state == "accepted")
    with pytest.raises(coseg.InputError, match="given as an example"):
        project.accept(example.id, example.revision, False)


def test_project_as_examples_supplies_masks_and_not_exports(
    image_directory, output_directory, tmp_path, read_square_ids
):
    project = coseg.Project.start(image_directory, tmp_path / "earlier")
    coseg.export(project.out, project.out / "exports" / "coco", "coco")
    project.delete_class(1)
    coseg.run(image_directory, output_directory, examples=project.out)
    assert read_square_ids(output_directory, "b.png") == [0, 2, 0, 0]


def test_run_follows_changed_and_removed_examples(
    image_directory, output_directory, write_labels, mock_method, read_square_ids
):
    coseg.run(image_directory, output_directory, names="red,green")
    directory = write_labels("b.png", create_labels(5, 3))
    assert [
        (object_class.id, object_class.name)
        for object_class in coseg.run(image_directory, output_directory, examples=directory).classes
    ] == [
        (3, "green"),
        (5, "red"),
    ]
    mock_method.segmented_sizes.clear()
    coseg.run(image_directory, output_directory, examples=directory)
    assert mock_method.segmented_sizes == []
    coseg.run(image_directory, output_directory, examples=write_labels("b.png", create_labels(5, 0)))
    assert read_square_ids(output_directory, "sub/c é.png") == [0, 0, 5, 0]
    assert {image.state for image in coseg.run(image_directory, output_directory).photos} == {"automatic"}


def test_externally_modified_mask_is_backed_up(
    image_directory, output_directory, write_labels, read_square_ids
):
    coseg.run(image_directory, output_directory)
    for name, backup_directory in [("b.png", "masks"), ("b.png", "masks-2"), ("stray.png", "masks")]:
        modified_content = (write_labels(name, create_labels(0, 7), "out/masks") / name).read_bytes()
        if name == "stray.png":
            (image_directory / name).rename(image_directory / "moved.png")
        assert "altered" in coseg.run(image_directory, output_directory).notes[-1]
        assert (output_directory / "altered" / backup_directory / name).read_bytes() == modified_content
    assert read_square_ids(output_directory, "b.png") == [1, 2, 0, 0]
    coseg.run(image_directory, output_directory, examples=output_directory / "altered" / "masks-2")
    assert read_square_ids(output_directory, "sub/c é.png") == [7, 0, 0, 0]


def test_edit_takes_precedence_over_example(image_directory, output_directory, write_labels, read_square_ids):
    directory = write_labels("b.png", create_labels(1, 2))
    project = coseg.Project.start(image_directory, output_directory, examples=directory)
    (image,) = project.each(state="accepted")
    project.save(image.id, image.instance_map, {1: 2, 2: 2}, image.revision)
    coseg.run(image_directory, output_directory, examples=directory, quality="fast")
    assert (
        read_square_ids(output_directory, "b.png")
        == read_square_ids(output_directory, "a.png")
        == [2, 2, 0, 0]
    )


def test_example_directory_is_excluded_from_inputs(image_directory, write_labels):
    assert (
        len(
            coseg.run(
                image_directory, examples=write_labels("b.png", create_labels(1), "photos/masks")
            ).photos
        )
        == 4
    )


def test_scribble_colors_map_to_same_ids_in_every_file(
    image_directory, output_directory, write_labels, read_square_ids
):
    yellow, blue, transparent = (255, 255, 0, 255), (0, 0, 255, 255), (0, 0, 0, 0)
    write_labels("a.png", create_labels(blue, inset=5))
    directory = write_labels("b.png", create_labels(transparent, yellow, inset=5))
    assert "--background" in coseg.run(image_directory, output_directory, scribbles=directory).notes[0]
    assert read_square_ids(output_directory, "sub/c é.png") == [1, 0, 2, 0]
    coseg.run(image_directory, output_directory, scribbles=directory, background="blue")
    assert read_square_ids(output_directory, "sub/c é.png") == [1, 0, 0, 0]


def test_scribbled_pixels_keep_their_label(image_directory, output_directory, tmp_path):
    scribbles = create_labels(4, inset=5)
    scribbles[20, 10:21], scribbles[20, 30], scribbles[2, 60:70] = 4, 9, 4
    write_atomically(tmp_path / "scribbles" / "a.png", encode_mask(scribbles))
    image = coseg.run(
        image_directory, output_directory, scribbles=tmp_path / "scribbles", background=9
    ).photos[0]
    assert np.array_equal(
        image.segmentation.mask[scribbles > 0], np.where(scribbles == 4, 4, 0)[scribbles > 0]
    )
    assert [instance.area for instance in image.instances] == [323, 319, 10]


def test_labelme_and_coco_examples_supply_class_names(image_directory, tmp_path):
    polygon = [[22, 10], [38, 10], [38, 30], [22, 30]]
    shape = {"label": "leaf", "shape_type": "polygon", "points": polygon}
    labelme = {"imagePath": "b.png", "imageWidth": 80, "imageHeight": 40, "shapes": [shape]}
    (image_directory / "b.json").write_text(json.dumps(labelme))
    coco = {
        "images": [{"id": 1, "file_name": "b.png", "width": 80, "height": 40}],
        "categories": [{"id": 6, "name": "leaf"}],
        "annotations": [{"image_id": 1, "category_id": 6, "segmentation": [np.ravel(polygon).tolist()]}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    for examples, class_id in [(image_directory, 1), (tmp_path / "coco.json", 6)]:
        (object_class,) = coseg.run(image_directory, examples=examples).classes
        assert (object_class.id, object_class.name, object_class.photo_count) == (class_id, "leaf", 2)


def test_like_uses_classes_and_corrections_without_writing(
    image_directory, output_directory, write_squares, tmp_path, read_files
):
    project = coseg.Project.start(image_directory, output_directory, names="red,green")
    new_image_path = shutil.move(write_squares("new.png", "gr"), tmp_path)

    def run_like_project():
        before = read_files(output_directory)
        run = coseg.run(new_image_path, like=output_directory)
        assert read_files(output_directory) == before
        return run.photos[0].segmentation.mask[20, [10, 30]].tolist(), [
            object_class.name for object_class in run.classes
        ]

    assert run_like_project() == ([2, 1], ["red", "green"])
    image = project.photos()[0]
    project.save(image.id, np.zeros((40, 80), int), {}, image.revision)
    assert run_like_project() == ([2, 0], ["green"])
    project.apply()
    shutil.rmtree(image_directory)
    assert run_like_project() == ([2, 0], ["green"])


def test_invalid_examples_raise_and_change_nothing(
    image_directory, output_directory, write_squares, write_labels, read_files
):
    write_squares("sub/a.bmp", "r")
    write_squares("sub/a.tif", "r")
    coseg.run(image_directory, output_directory)
    before = read_files(output_directory / "masks")
    for options, message in [
        ({"examples": write_labels("typo.png", create_labels(1), "1")}, r"typo\.png matches no"),
        (
            {"examples": write_labels("b.png", create_labels(1).T.copy(), "2")},
            r"b\.png is 40 x 80 .* rotated",
        ),
        ({"scribbles": write_labels("b.png", create_labels(1)[:30], "3")}, r"80 x 30 pixels in .*b\.png"),
        ({"examples": write_labels("sub/a.png", create_labels(1), "4").parent}, "matches both"),
        ({"examples": write_labels("b.png", create_labels(1).astype(np.uint16) * 300, "5")}, "id 300"),
        (
            {
                "examples": write_labels("b.png", create_labels(1), "6"),
                "scribbles": write_labels("b.png", create_labels(2), "7"),
            },
            "two examples",
        ),
        (
            {"scribbles": write_labels("b.png", create_labels(1), "8"), "background": 2},
            "not among the labels",
        ),
        ({"examples": image_directory}, "among the images"),
        ({"examples": image_directory / "typo"}, "does not exist"),
        ({"examples": image_directory, "classes": 2}, "Give one"),
        ({"background": 2}, "does nothing"),
        ({"examples": output_directory / "masks"}, "would write"),
        ({"examples": output_directory}, "would write"),
        ({"like": image_directory}, "not the output directory"),
        ({"like": output_directory}, "own output directory"),
    ]:
        with pytest.raises(coseg.InputError, match=message):
            coseg.run(image_directory, output_directory, **options)
    with pytest.raises(coseg.InputError, match="Leave out quality"):
        coseg.run(image_directory, like=output_directory, quality="best")
    assert read_files(output_directory / "masks") == before


def test_unsupervised_method_rejects_examples(
    image_directory, output_directory, write_labels, unsupervised_mock_method
):
    with pytest.raises(coseg.InputError, match="method='consensus'"):
        coseg.run(image_directory, output_directory, examples=write_labels("b.png", create_labels(1)))


def test_requested_names_override_template_names_after_refit(image_directory, output_directory, tmp_path):
    template = coseg.Project.start(image_directory, tmp_path / "template", names="red,green")
    for name in ("lime", "olive"):
        template.rename_class(2, name)
        run = coseg.run(image_directory, output_directory, like=template.out, names="scarlet")
        assert [object_class.name for object_class in run.classes] == ["scarlet", name]


def test_like_does_not_copy_scribbles_of_template_with_unapplied_edit(
    image_directory, output_directory, tmp_path, write_labels
):
    scribbles = create_labels(1, inset=5)
    scribbles[2, 60:70] = 1
    template = coseg.Project.start(
        image_directory, tmp_path / "template", scribbles=write_labels("a.png", scribbles)
    )
    save_edit(template, "b.png", [1])
    assert len(find_image(template, "a.png").instances) == 3
    assert len(coseg.run(image_directory, output_directory, like=template.out).photos[0].instances) == 2
