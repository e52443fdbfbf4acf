"""The `device` argument must reach the constructor of every network."""

import sys
from functools import cache

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.cli import main
from coseg.core.box import Box
from coseg.interactive import auto, best
from coseg.interactive.correction import selector
from coseg.io.images import Photo


@pytest.fixture
def requested_devices(monkeypatch):
    """Record the name and requested device of each network, and run it on the CPU."""
    requests = set()

    def record_device(module, class_name):
        network_class = getattr(module, class_name)

        def create_network(*args, device, **kwargs):
            requests.add((class_name, device))
            return network_class(*args, device="cpu", **kwargs)

        monkeypatch.setattr(module, class_name, create_network)

    record_device(auto, "DeepFeatures")
    record_device(best, "Sam")
    # Use empty caches, so that these networks are constructed here and are invisible to other tests.
    for module, loader in ((auto, "load_backbone"), (selector, "load_backbone"), (best, "_load_sam")):
        monkeypatch.setattr(module, loader, cache(getattr(module, loader).__wrapped__))
    return requests


def test_command_passes_device_to_both_networks(requested_devices, create_scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(create_scene()[0]).save("image.png")
    command = "coseg cut image.png --click 40,45 --quality best --device cuda -o mask.png -q"
    monkeypatch.setattr(sys, "argv", command.split())
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert exit_info.value.code == 0
    assert requested_devices == {("DeepFeatures", "cuda"), ("Sam", "cuda")}


def test_cutter_keeps_device_when_method_changes(requested_devices):
    cutter = coseg.Cutter(np.zeros((9, 9), np.uint8), "grf", device="coreml")
    assert not requested_devices
    cutter.use("auto")
    assert requested_devices == {("DeepFeatures", "coreml")}


def test_cutter_defaults_to_automatic_device(requested_devices):
    coseg.Cutter(np.zeros((9, 9), np.uint8))
    assert requested_devices == {("DeepFeatures", "auto")}


@pytest.mark.parametrize(
    ("method", "networks"), [("auto", {"DeepFeatures"}), ("best", {"DeepFeatures", "Sam"}), ("grf", set())]
)
def test_selector_passes_device_to_networks(requested_devices, create_scene, method, networks):
    selector.Selector(Photo(create_scene()[0]), device="cuda").prepare(method, Box(0, 0, 140, 90))
    assert requested_devices == {(network, "cuda") for network in networks}
