import json

import numpy as np
import pytest
from PIL import Image

import coseg


def parse_mask(row):
    """Return a mask of one row. A digit is an id, and ? is unlabeled."""
    return np.array([[255 if character == "?" else int(character) for character in row]], np.uint8)


def write_masks(root, masks):
    for name, row in masks.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(parse_mask(row)).save(root / name)
    return root


@pytest.mark.parametrize(
    ("predicted", "ground_truth", "options", "iou", "error"),
    [
        ("1100", "0110", {}, 1 / 3, 2 / 4),
        ("0000", "0000", {}, 1, 0),
        ("1110", "1?00", {}, 1 / 2, 1 / 3),
        ("??00", "7700", {}, 1, 0),
        ("1220", "1110", {}, 1 / 3, 2 / 4),
        ("1220", "1110", {"class_id": 2}, 2 / 3, 1 / 4),
        ("1220", "1110", {"class_id": "all"}, 1, 0),
        ("1220", "3340", {}, 1, 0),
    ],
)
def test_iou_and_error_of_selected_classes(predicted, ground_truth, options, iou, error):
    scores = coseg.score(parse_mask(predicted), parse_mask(ground_truth), **options)
    assert (scores.j, scores.error) == pytest.approx((iou, error))


def test_classes_are_matched_one_to_one_over_pooled_pixels():
    predicted, ground_truth = ["2221", "1100", "0000", "0001"], ["1112", "2203", "0000", "0000"]
    (group,) = coseg.score(
        [parse_mask(row) for row in predicted], [parse_mask(row) for row in ground_truth]
    ).groups
    assert [(match.true_id, match.found_id, match.iou) for match in group.classes] == [
        (1, 2, 1),
        (2, 1, 0.75),
        (3, None, 0),
    ]
    assert group.mean_iou == pytest.approx(1.75 / 3)
    assert (group.strays, group.empty_strays) == (2, 1)


def test_instance_match_needs_iou_above_half():
    counts = coseg.score(parse_mask("1110203040"), parse_mask("5550660000"), instances=True).instances
    assert (counts.recall, counts.precision) == (1 / 2, 1 / 4)


def test_groups_have_equal_weight_and_missing_masks_are_empty(tmp_path):
    predicted = write_masks(
        tmp_path / "predicted", {"a/1.png": "10", "a/2.jpg.png": "10", "b/1.png": "11", "b/x.png": "11"}
    )
    ground_truth = write_masks(
        tmp_path / "ground_truth", {"a/1.bmp": "10", "a/2.png": "10", "a/3.png": "10", "b/1.png": "10"}
    )
    scores = coseg.score(predicted, ground_truth)
    assert scores.j == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert (scores.missing, scores.unscored) == (("a/3.png",), ("b/x.png",))


def test_run_is_scored_by_instances_of_first_class(write_squares, tmp_path, create_method):
    run = coseg.run(
        [write_squares("a.png", "rrg"), write_squares("b.png", "rg")],
        tmp_path / "out",
        method=create_method(),
    )
    (tmp_path / "ground_truth").mkdir()
    for result in run.photos:
        Image.fromarray(result.segmentation.instance_map).save(tmp_path / "ground_truth" / result.name)
    first_class = coseg.score(tmp_path / "out", tmp_path / "ground_truth", instances=True).instances
    all_classes = coseg.score(
        tmp_path / "out", tmp_path / "ground_truth", instances=True, class_id="all"
    ).instances
    assert (first_class.recall, first_class.precision, all_classes.recall) == (3 / 5, 1, 1)
    self_counts = coseg.score(tmp_path / "out", tmp_path / "out", instances=True, class_id="all").instances
    assert (self_counts.true, self_counts.found, self_counts.matched) == (5, 5, 5)


@pytest.mark.parametrize(
    ("predicted", "cause"),
    [
        ({"a.png": "101"}, "differ in size"),
        ({"b.png": "10"}, "has the name"),
        ({"a.jpg.png": "10", "a.tif.png": "10"}, "matches both"),
    ],
)
def test_unpairable_masks_are_rejected(tmp_path, predicted, cause):
    with pytest.raises(coseg.InputError, match=cause):
        coseg.score(
            write_masks(tmp_path / "predicted", predicted),
            write_masks(tmp_path / "ground_truth", {"a.png": "10"}),
        )


def test_ground_truth_in_another_subdirectory_is_missing(tmp_path):
    predicted = write_masks(tmp_path / "predicted", {"a/1.png": "10"})
    ground_truth = write_masks(tmp_path / "ground_truth", {"a/1.png": "10", "1.png": "10"})
    assert coseg.score(predicted, ground_truth).missing == ("1.png",)


def test_json_keys_are_stable():
    document = coseg.score(parse_mask("1100"), parse_mask("1000")).as_dict()
    group = {"name": "", "j": 0.5, "error": 0.25, "mean_iou": 0.5, "found_ids": [1], "scored_ids": [1]}
    group |= {"classes": [{"true_id": 1, "found_id": 1, "iou": 0.5}], "strays": 0, "empty_strays": 0}
    group |= {"instances": None, "photos": [{"name": "0", "j": 0.5, "error": 0.25}]}
    expected = {"j": 0.5, "error": 0.25, "mean_iou": 0.5, "groups": [group], "missing": [], "unscored": []}
    assert json.loads(json.dumps(document)) == expected
    document = coseg.score(parse_mask("1120"), parse_mask("1100"), instances=True).as_dict()
    assert (document["recall"], document["precision"]) == (1, 0.5)
    assert document["groups"][0]["instances"] == {"true": 1, "found": 2, "matched": 1}


@pytest.mark.parametrize(
    "arguments",
    [
        {"found": 3},
        {"truth": [None]},
        {"class_id": 0},
        {"class_id": "1"},
        {"instances": "no"},
        {"found": "."},
    ],
    ids=str,
)
def test_invalid_argument_names_parameter(arguments):
    with pytest.raises(coseg.OptionError) as caught:
        coseg.score(**{"found": parse_mask("1"), "truth": parse_mask("1")} | arguments)
    assert [caught.value.parameter] == list(arguments)
