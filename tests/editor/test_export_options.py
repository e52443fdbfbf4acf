"""How the server saves the export dialog's options."""

import pytest

import coseg


@pytest.fixture(autouse=True)
def accept_one_image(project):
    image = project.photos()[1]
    project.accept(image.id, image.revision)


def run_export(client, **options):
    client("export", {"format": "csv", **options})
    return client.wait_for_job()


def get_saved_options(client):
    return client("export/options")["formats"]["csv"]


def test_options_persist_across_runs(client, project, create_method, tmp_path):
    version = project.version
    run_export(client, classes=[2], accepted_only=True)
    assert project.version == version
    coseg.run(tmp_path / "photos", project.out, method=create_method())
    expected = {"class_ids": [2], "changed_classes": [], "accepted_only": True, "per_instance": False}
    assert client("export/options") == {"last_format": "csv", "formats": {"csv": expected}}


def test_a_stale_dialog_cannot_replace_an_accepted_only_export(client, project):
    assert run_export(client, accepted_only=True)["count"] == 1
    (table,) = (project.out / "exports" / "csv").glob("*.csv")
    expected = table.read_bytes()
    assert "accepted photos only" in run_export(client)["error"]
    assert table.read_bytes() == expected
    assert run_export(client, replace_accepted_only=True)["count"] == 3
    assert not get_saved_options(client)["accepted_only"]


def test_a_failed_export_does_not_clear_accepted_only(client):
    run_export(client, accepted_only=True)
    assert run_export(client, classes=[9], replace_accepted_only=True)["state"] == "failed"
    assert get_saved_options(client)["accepted_only"]


def test_a_selection_of_all_classes_includes_later_ones(client):
    run_export(client, classes=[1, 2])
    assert get_saved_options(client)["class_ids"] is None


def test_merged_and_replaced_classes_are_reported(client, project):
    spot = project.add_class("spot")
    run_export(client, classes=[2, spot.id])
    project.merge_classes(2, 1)
    options = get_saved_options(client)
    assert (options["class_ids"], options["changed_classes"]) == ([spot.id], ["class 2"])
    project.delete_class(spot.id)
    project.add_class("stripe")
    assert get_saved_options(client)["changed_classes"] == ["class 2", "spot"]
