"""How the arguments of `coseg.run` reach a registered method and the config fingerprint."""

import inspect
from dataclasses import fields
from functools import partial
from pkgutil import resolve_name
from typing import get_args

import pytest

import coseg
from coseg.core.constants import MethodName
from coseg.discovery import registry
from coseg.pipeline.config import RunOptions
from tests.pipeline.helpers import save_edit


def test_registry_has_every_method_name():
    assert tuple(registry.METHODS) == get_args(MethodName)


def test_every_method_option_of_run_belongs_to_a_registry_entry():
    general_names = {"photos", "out", "method", "workers", "scheduler", "progress"}
    general_names |= {field.name for field in fields(RunOptions)}
    method_option_names = inspect.signature(coseg.run).parameters.keys() - general_names
    registered_names = {
        name for entry in registry.METHODS.values() for names in entry.list_option_names() for name in names
    }
    assert "quality" in method_option_names
    assert method_option_names <= registered_names


def test_inapplicable_option_error_lists_methods_that_accept_it(image_directory):
    with pytest.raises(coseg.InputError, match=r"use method='multisearch' or method='miml'\.$"):
        coseg.run(image_directory, proposal_count=10)


@pytest.fixture
def devices(monkeypatch, create_method):
    """The `device` of each call to the default method's constructor. Every device counts as available."""

    def create_consensus(*, device, **options):
        devices.append(device)
        return create_method()

    devices = []
    monkeypatch.setattr("coseg.networks.devices.is_device_available", lambda device: True)
    monkeypatch.setattr("coseg.discovery.consensus.Consensus", create_consensus)
    return devices


@pytest.mark.parametrize(("options", "expected"), [({}, "auto"), ({"device": "cuda"}, "cuda")])
def test_run_passes_device_to_group_and_single_image_methods(image_directory, devices, options, expected):
    coseg.run(image_directory, per_folder=True, **options)
    assert devices == [expected, expected]


@pytest.mark.parametrize(("device", "expected"), [(None, "cuda"), ("cpu", "cpu"), ("auto", "auto")])
def test_project_device_overrides_run_device_for_apply(
    image_directory, output_directory, devices, device, expected
):
    coseg.run(image_directory, output_directory, device="cuda")
    project = coseg.Project(output_directory, device=device)
    save_edit(project, "a.png", [2, 2])
    assert project.apply()
    assert (devices, project.settings["device"]) == (["cuda", expected], "cuda")


@pytest.mark.parametrize("method", ["multisearch", "miml"])
def test_proposal_methods_pass_device_to_both_networks(monkeypatch, devices, method):
    def create_network(network_class, *arguments, device, **options):
        devices.append(device)
        return network_class(*arguments, device="cpu", **options)

    for name in ("coseg.features.deep.Dinov2", "coseg.regions.proposals.sam.Sam"):
        monkeypatch.setattr(name, partial(create_network, resolve_name(name)))
    registry.create_method(method, {"proposals": "sam"}, "cuda")
    assert devices == ["cuda", "cuda"]


MULTISEARCH_OPTIONS = {
    "method": "multisearch",
    "proposals": "classical",
    "proposal_count": 20,
    "features": "colour,words",
    "alpha": 0.5,
    "threshold": 0.1,
    "search": "published",
    "unary": 0,
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "20390d926685a9fb31d6cf42b4235d1a"),
        ({"names": "a,b", "device": "cpu", "cache_limit": 1}, "20390d926685a9fb31d6cf42b4235d1a"),
        ({"quality": "fast", "classes": 2}, "256c6278952a69f6e6fa578c3fae926f"),
        ({"each": True}, "f1365fdfa51bb4eca4c369e258d272ca"),
        ({"per_folder": True}, "f46b6c89d274d46b35117f6846b72115"),
        ({"model": "facebook/dinov2-base"}, "782871495fa209b3b8fe1f13830ebba8"),
        (MULTISEARCH_OPTIONS, "081f54ec01a4548140c1876cd9966f32"),
        ({"method": "miml", "classes": 3, "proposal_count": 30}, "95c97a3bdd11eb76533ea98b936a7558"),
    ],
)
def test_fingerprint_equals_that_of_first_release(monkeypatch, options, expected):
    """The expected digests were computed by coseg 0.1.0. The version is part of the digest."""
    monkeypatch.setattr("coseg.pipeline.config.__version__", "0.1.0")
    monkeypatch.setattr("coseg.api.running.execute_run", lambda config, *_: config.fingerprint)
    assert coseg.run("images", **options) == expected
