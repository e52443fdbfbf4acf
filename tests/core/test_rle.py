import cv2
import numpy as np
import pytest

from coseg.core.rle import RunLengthMap


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (23, 37)])
def test_run_length_map_matches_dense_array(shape):
    ids = np.random.default_rng(0).choice(np.array([0, 0, 3, 300, 65535], np.uint16), shape)
    runs = RunLengthMap.from_bytes(RunLengthMap.from_array(ids).to_bytes())
    assert np.array_equal(runs.decode(), ids)
    assert np.array_equal(runs.resize((3 * shape[1], 3 * shape[0])), ids.repeat(3, 0).repeat(3, 1))
    assert list(runs.measure_regions()) == [
        (region_id, cv2.boundingRect((ids == region_id).view(np.uint8)), (ids == region_id).sum())
        for region_id in np.unique(ids)
        if region_id
    ]
    merged = np.where(ids == 300, 3, ids % 65535)
    assert runs.remap({300: 3, 65535: 0}).compute_digest() == RunLengthMap.from_array(merged).compute_digest()
