import json
import sqlite3
from dataclasses import replace

import pytest

from coseg.storage.group_state import CascadeStage, GroupState

FORMAT_1_JSON = (
    '{"recipe": "abc", "looks": [{"lesson": "key", "sample": ["h1"], "ids": {"1": 2, "2": 0}}], '
    '"feature_weights": {"colour": 1.0}, "learnt_on": 12, "drift": 3, "is_lone": true, "is_told": false, '
    '"is_corrected": true, "corrections": "d"}'
)
"""Written by coseg 0.1.0."""
STATE = GroupState(
    config_fingerprint="abc",
    stages=[CascadeStage(model_key="key", sample_hashes=["h1"], class_ids={1: 2, 2: 0})],
    feature_weights={"colour": 1.0},
    fitted_image_count=12,
    added_image_count=3,
    is_single_image=True,
    has_fixed_classes=False,
    is_corrected=True,
    corrections_digest="d",
)


def test_from_json_reads_format_1():
    assert GroupState.from_json(FORMAT_1_JSON) == STATE


def test_to_json_keeps_format_1_keys():
    assert json.loads(STATE.to_json()) == json.loads(FORMAT_1_JSON) | {"stale_hashes": []}


def test_every_field_survives_round_trip():
    state = replace(STATE, is_single_image=False, has_fixed_classes=True, stale_hashes=["h2"])
    assert GroupState.from_json(state.to_json()) == state


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"looks": []}', '{"looks": [{"lesson": "key"}]}'])
def test_invalid_json_is_reported_as_corruption(text):
    with pytest.raises(sqlite3.DatabaseError, match="a group cannot be read"):
        GroupState.from_json(text)
