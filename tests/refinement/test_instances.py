import numpy as np

from coseg.refinement.instances import split_instances


def split_by_keys(ground_truth, keys):
    """Each patch is 10 pixels wide, and attends to the patches whose keys are similar to its own."""
    attention_qk = np.tile(keys.reshape(-1, 1, 1, keys.shape[-1]), (1, 2, 1, 1)).astype(np.float32)
    instance_ids = split_instances(ground_truth > 0, np.ones((*keys.shape[:2], 8)), attention_qk)
    assert np.array_equal(instance_ids > 0, ground_truth > 0)
    return instance_ids


def test_touching_instances_are_split_and_disconnected_segments_are_merged():
    patch_ids = np.zeros((12, 16), int)
    patch_ids[2:10, 1:5], patch_ids[2:10, 5:9], patch_ids[2:10, 12:15] = 1, 2, 1
    ground_truth = patch_ids.repeat(10, 0).repeat(10, 1)
    instance_ids = split_by_keys(ground_truth, 3 * np.eye(4)[patch_ids])
    assert instance_ids.max() == 2
    assert np.mean((instance_ids == instance_ids[50, 20]) == (ground_truth == 1)) > 0.99


def test_long_instance_is_not_split_where_attention_changes_gradually():
    ground_truth = np.zeros((120, 240), int)
    ground_truth[30:90] = 1
    angles = np.broadcast_to(np.linspace(0, 2.4, 24), (12, 24))
    assert split_by_keys(ground_truth, 2.5 * np.stack([np.cos(angles), np.sin(angles)], axis=-1)).max() == 1


def test_instances_smaller_than_patch_are_counted():
    y, x = np.mgrid[:200, :200]
    assert split_by_keys((y % 20 < 8) & (x % 20 < 8), np.ones((20, 20, 4))).max() == 100


def test_empty_and_full_masks_have_zero_and_one_instance():
    assert [split_by_keys(np.full((40, 40), value), np.ones((4, 4, 4))).max() for value in (0, 1)] == [0, 1]
