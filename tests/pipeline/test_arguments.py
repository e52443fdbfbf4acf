"""Invalid arguments raise an error that names the parameter, and every documented type is accepted."""

import json

import numpy as np
import pytest
from PIL import Image

import coseg
from tests.pipeline.helpers import find_image


@pytest.fixture
def project(image_directory, output_directory, mock_method):
    return coseg.Project.start(image_directory, output_directory, names="red,green")


@pytest.mark.parametrize("start", [coseg.run, coseg.Project.start])
def test_run_names_invalid_parameter_and_writes_nothing(
    start, image_directory, output_directory, mock_method
):
    for parameter, values in {
        "photos": [
            3,
            None,
            {"a": "a.png"},
            [image_directory / "a.png", 3],
            [None],
            iter([image_directory / "a.png", 3]),
        ],
        "out": [3],
        "method": [3, None, object(), "unknown"],
        "quality": [1, "ultra"],
        "classes": ["2", 2.0, True, 0, 255],
        "names": [3, [1, 2], "a,a"],
        "per_folder": ["yes"],
        "each": ["no"],
        "examples": [3],
        "scribbles": [["a.png"]],
        "background": [1.5],
        "like": [3],
        "proposals": ["unknown"],
        "model": [3],
        "sam_model": [3],
        "proposal_count": [2.5],
        "features": [3, [1]],
        "alpha": ["0.5"],
        "threshold": ["0.5"],
        "search": ["unknown"],
        "unary": ["0"],
        "workers": ["2", 1.5, 0],
        "device": ["gpu", None],
        "scheduler": [8786],
        "cache_limit": ["2", -1, float("nan")],
        "progress": [True],
    }.items():
        for value in values:
            with pytest.raises(coseg.InputError, match=f"^{parameter} "):
                start(**{"photos": image_directory, "out": output_directory, parameter: value})
            assert not output_directory.exists()


def test_project_names_invalid_parameter_and_changes_nothing(project, output_directory, subtests):
    image, version = find_image(project, "a.png"), project.version
    target = {"id": image.id, "revision": image.revision}
    edit = target | {"instance_map": image.instance_map, "classes": {1: 1, 2: 1}}
    for function, valid_arguments, invalid_arguments in [
        (coseg.Project, {"out": output_directory}, {"out": 3, "method": "consensus", "device": "gpu"}),
        (coseg.Project.exists, {}, {"path": None}),
        (project.classes, {}, {"group": 1}),
        (project.photos, {}, {"order": "x", "offset": "1", "limit": 1.5}),
        (project.photos, {}, {"offset": -1, "limit": -1}),
        (project.photo, {}, {"id": "1"}),
        (project.preview, {}, {"id": "1"}),
        (project.save, edit, {"id": None, "instance_map": [[1]], "classes": [1], "write_masks": "no"}),
        (project.save, edit, {"instance_map": np.ones((40, 80)), "classes": {1: "red"}, "revision": "0"}),
        (project.accept, target, {"id": image, "revision": None, "accepted": "no"}),
        (project.reset, target, {"id": "a.png", "revision": 1.5}),
        (project.restore, target, {"snapshot": image.segmentation}),
        (project.add_class, {}, {"name": 3, "group": None}),
        (project.rename_class, {"class_id": 1, "name": "new"}, {"class_id": "red", "name": None}),
        (project.merge_classes, {"class_id": 1, "into": 2}, {"class_id": "red", "into": None}),
        (project.delete_class, {}, {"class_id": "red"}),
        (project.apply, {}, {"progress": 3}),
        (project.undo, {}, {"step_id": "1"}),
    ]:
        for parameter, value in invalid_arguments.items():
            with (
                subtests.test(function=function.__name__, parameter=parameter),
                pytest.raises(coseg.InputError, match=f"^{parameter} "),
            ):
                function(**valid_arguments | {parameter: value})
    assert project.version == version


@pytest.mark.parametrize("method_name", ["count", "photos", "each"])
def test_invalid_filter_is_named(project, method_name, subtests):
    for name, value in [
        ("state", 3),
        ("state", "done"),
        ("class_id", "red"),
        ("class_id", [1]),
        ("group", 1),
        ("empty", "no"),
        ("changed", 2),
        ("unknown", 1),
        ("ids", 1),
    ]:
        with subtests.test(name=name), pytest.raises(coseg.InputError, match=f"^{name} "):
            getattr(project, method_name)(**{name: value})


def test_filters_accept_none_and_numpy_scalars(project):
    assert project.count(group=None, class_id=None, state=None, empty=None, changed=None) == 4
    assert project.count(class_id=np.uint8(2), empty=np.False_, state=np.str_("automatic")) == 2
    assert [image.name for image in project.photos("name", np.int64(1), np.int32(1))] == ["b.png"]
    assert project.photos(limit=0) == []


def test_edits_accept_numpy_scalars_and_boolean_maps(project):
    image = find_image(project, "a.png")
    classes = dict(zip(np.array([1]), np.array([2], np.uint8), strict=True))
    saved = project.save(np.int64(image.id), image.instance_map == 1, classes, np.int64(image.revision))
    assert [instance.class_id for instance in saved.instances] == [2]
    assert project.accept(saved.id, saved.revision, np.True_).state == "accepted"


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda arrays: (array for array in arrays), id="generator"),
        pytest.param(lambda arrays: map(Image.fromarray, arrays), id="PIL images"),
        pytest.param(tuple, id="tuple"),
        pytest.param(np.stack, id="4-D array"),
        pytest.param(lambda arrays: [array / 255 for array in arrays], id="floats"),
    ],
)
def test_run_accepts_image_collections(write_squares, mock_method, convert):
    arrays = [np.asarray(Image.open(write_squares(f"{colors}.png", colors))) for colors in ("r", "rr", "rrr")]
    run = coseg.run(convert(arrays))
    assert {image.name: len(image.instances) for image in run.photos} == {"0000": 1, "0001": 2, "0002": 3}


@pytest.mark.parametrize("names", ["red, green", ["red", "green"], np.array(["red", "green"])])
def test_start_passes_options_to_run(image_directory, output_directory, mock_method, names):
    options = {"classes": np.int64(2), "per_folder": np.True_, "cache_limit": np.float32(0.5)}
    project = coseg.Project.start(
        image_directory.glob("?.png"), str(output_directory), names=names, workers=np.int8(1), **options
    )
    assert json.loads(json.dumps(project.settings)) == options | {
        "version": coseg.__version__,
        "method": "consensus",
        "names": ["red", "green"],
    }
