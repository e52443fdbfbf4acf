"""The server's routes, over HTTP."""

import gzip
import http.client
import io
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import coseg
from coseg.editor.access_control import MAX_BODY_BYTES
from coseg.editor.server import serve_project
from coseg.io.masks import read_id_map


class Client:
    def __init__(self, address):
        self.url = urlsplit(address)

    def send(self, path, body=None, headers=(), prefix=None):
        with closing(http.client.HTTPConnection(self.url.netloc, timeout=60)) as connection:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            headers = {"content-type": "application/json", **dict(headers)}
            connection.request(method, (prefix or self.url.path) + path, data, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def __call__(self, path, body=None):
        status, response = self.send(f"api/{path}", body)
        assert status == 200, response
        return json.loads(response)

    def get_image_route(self, name):
        return next(f"photos/{image['id']}" for image in self("photos") if image["name"] == name)

    def edit(self, name, save=True, **action):
        route = self.get_image_route(name)
        response = self(f"{route}/edit", {"stamp": self(f"{route}/objects")["stamp"], "action": action})
        if save:
            assert self(f"{route}/save", {"stamp": response["stamp"]})["stamp"]
        return response

    def wait_for_job(self):
        while (job := self("status")["job"])["state"] == "running":
            time.sleep(0.02)
        return job


DOT = {"kind": "brush", "points": [[70, 4]], "radius": 0, "class_id": 1}


def read_mask(project, name="a.png"):
    return read_id_map(project.out / "masks" / name)


def get_states(client):
    return {image["name"]: image["state"] for image in client("photos")}


def test_requests_require_token_of_this_launch(client, project):
    assert client.url.hostname == "127.0.0.1"
    with serve_project(project) as second_url:
        for prefix in ("/", "/%C3%A9/", client.url.path[:-2] + "/", urlsplit(second_url).path):
            assert {client.send(path, prefix=prefix)[0] for path in ("", "main.js", "api/photos")} == {403}
    assert {client.send(path)[0] for path in ("", "main.js", "api/photos")} == {200}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "example.test"}, 403),
        ({"host": "localhost.example.test"}, 403),
        ({"origin": "http://example.test"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"content-length": str(MAX_BODY_BYTES + 1)}, 413),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
    ],
)
def test_host_origin_and_body_size_are_checked(client, project, headers, status):
    assert client.send("api/groups/0/classes/1/rename", {"name": "new"}, headers)[0] == status
    assert (project.classes()[0].name == "new") == (status == 200)


def test_chunked_body_is_rejected(client):
    with closing(http.client.HTTPConnection(client.url.netloc)) as connection:
        connection.request("POST", f"{client.url.path}api/cancel", headers={"transfer-encoding": "chunked"})
        assert connection.getresponse().status == 411


def test_only_page_and_recorded_images_are_served(client, write_squares):
    for path in ("../server.py", "%2e%2e/server.py", "coseg.sqlite", "docs", "api/photos/99/picture"):
        assert client.send(path)[0] in (400, 404)
    write_squares("a.png", "bbb")
    status, message = client.send(f"api/{client.get_image_route('a.png')}/picture")
    assert status == 400 and b"has changed" in message


def test_image_and_thumbnail_match_project(client):
    route = client.get_image_route("b.png")
    assert Image.open(io.BytesIO(client.send(f"api/{route}/picture")[1])).size == (80, 40)
    thumbnail = ElementTree.fromstring(client.send(f"api/{route}/thumbnail")[1])
    colors = [object_class["colour"] for object_class in client("project")["groups"][0]["classes"]]
    assert [path.get("fill") for path in thumbnail.findall(".//{*}path[@fill]")] == colors and len(
        colors
    ) == 2


def test_edit_returns_changed_box_and_undo_restores_automatic_state(client, project):
    before = read_mask(project)
    patch = client.edit("a.png", **DOT)["patch"]
    assert patch == {"box": [69, 3, 3, 3], "ids": [0, 0, 3, 0, 0], "lengths": [3, 1, 1, 1, 3]}
    assert np.argwhere(read_mask(project) != before).tolist() == [[4, 70]]
    assert get_states(client)["a.png"] == "edited"
    client.edit("a.png", kind="undo")
    assert np.array_equal(read_mask(project), before) and get_states(client)["a.png"] == "automatic"
    client.edit("a.png", kind="redo")
    assert read_mask(project)[4, 70] == 1


@pytest.mark.parametrize(
    "action",
    [
        {**DOT, "class_id": 9},
        {**DOT, "target": 9},
        {**DOT, "points": []},
        {**DOT, "points": [[500, 500]]},
        {**DOT, "radius": float("nan")},
        {**DOT, "kind": "stroke", "method": "magic"},
        {"kind": "box", "box": [0, 0, -4, 4], "class_id": 1},
        {"kind": "reclass", "objects": [1], "class_id": 0},
        {"kind": "merge", "objects": []},
    ],
)
def test_invalid_edit_is_rejected_and_changes_nothing(client, action):
    route = client.get_image_route("a.png")
    before = client(f"{route}/objects")
    assert client.send(f"api/{route}/edit", {"stamp": before["stamp"], "action": action})[0] in (400, 422)
    assert client(f"{route}/objects") == before


def test_stale_version_tag_cannot_edit_or_accept(client, project):
    route = client.get_image_route("a.png")
    stale_tag = client(f"{route}/objects")["stamp"]
    client.edit("a.png", **DOT)
    stale_request = {"stamp": stale_tag, "action": {"kind": "delete", "objects": [1]}}
    assert client.send(f"api/{route}/edit", stale_request)[0] == 409
    assert client.send(f"api/{route}/verdict", {"stamp": stale_tag, "verdict": "accept"})[0] == 409
    assert client(f"{route}/objects?stamp={stale_tag}")["patch"]["box"] == [0, 0, 80, 40]
    assert read_mask(project)[4, 70] == read_mask(project)[20, 10] == 1


def test_two_servers_keep_each_others_edits(client, project):
    client.edit("a.png", **DOT)
    with serve_project(coseg.Project(project.out)) as address:
        Client(address).edit("a.png", **{**DOT, "points": [[60, 4]]})
    client.edit("a.png", **{**DOT, "points": [[50, 4]]})
    assert read_mask(project)[4, [50, 60, 70]].tolist() == [1, 1, 1]


def test_failed_save_reports_error_and_can_be_retried(client, project, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(project, "save", raise_disk_full)
    path, stamp = f"{client.get_image_route('a.png')}/save", client.edit("a.png", save=False, **DOT)["stamp"]
    assert client.send(f"api/{path}", {"stamp": stamp}) == (500, b"No space left on device")
    monkeypatch.undo()
    assert client(path, {"stamp": stamp})["state"] == "edited"
    assert read_mask(project)[4, 70] == 1


def test_classes_are_class_id_renamed_merged_and_deleted(client, project):
    class_id = client("groups/0/classes", {"name": "spot"})["id"]
    client.edit("a.png", save=False, **{**DOT, "class_id": class_id})
    client("groups/0/classes/1/rename", {"name": "<b>red</b>"})
    client(f"groups/0/classes/{class_id}/merge", {"into": 1})
    client("groups/0/classes/2/delete", {})
    assert [object_class["name"] for object_class in client("project")["groups"][0]["classes"]] == [
        "<b>red</b>"
    ]
    assert read_mask(project)[4, 70] == 1 and read_mask(project, "b.png").max() == 1
    assert not client(f"{client.get_image_route('a.png')}/objects")["can_undo"]


def test_job_reports_progress_blocks_other_jobs_and_can_be_cancelled(client, project, monkeypatch):
    started = threading.Event()

    def run_until_cancelled(progress):
        while True:
            progress("Segmenting", 1, 3)
            started.set()
            time.sleep(0.01)

    monkeypatch.setattr(project, "apply", run_until_cancelled)
    client("apply", {})
    started.wait()
    assert client("status")["job"]["total"] == 3
    assert client.send("api/export", {"format": "coco"})[0] == 400
    client.edit("a.png", **DOT)
    client("cancel", {})
    assert client.wait_for_job()["state"] == "cancelled"


def test_undo_history_persists_across_launches(project):
    before = read_mask(project)
    with serve_project(project) as address:
        Client(address).edit("a.png", **DOT)
        Client(address).edit("a.png", kind="reclass", objects=[3], class_id=2)
    with serve_project(project) as address:
        Client(address).edit("a.png", kind="undo")
        assert read_mask(project)[4, 70] == 1
        Client(address).edit("a.png", kind="undo")
        assert (
            np.array_equal(read_mask(project), before) and get_states(Client(address))["a.png"] == "automatic"
        )
    with serve_project(project) as address:
        Client(address).edit("a.png", kind="redo")
        assert read_mask(project)[4, 70] == 1


@pytest.mark.parametrize("change", ["none", "reset", "class deleted", "corrupted"])
def test_invalid_undo_history_is_discarded(project, change):
    with serve_project(project) as address:
        Client(address).edit("a.png", **{**DOT, "class_id": 2})
        Client(address).edit("a.png", kind="delete", objects=[3, 1])
    (record,), (history_path,) = project.photos(state="edited"), (project.out / "history").iterdir()
    if change == "reset":
        project.reset(record.id, record.revision)
    elif change == "corrupted":
        history_path.write_bytes(history_path.read_bytes()[:-9])
    elif change == "class deleted":
        project.delete_class(2)
    with serve_project(project) as address:
        assert Client(address)(f"photos/{record.id}/objects")["can_undo"] == (change == "none")


def test_history_file_keeps_released_keys(client, project):
    client.edit("a.png", **DOT)
    (history_path,) = (project.out / "history").iterdir()
    history = json.loads(gzip.decompress(history_path.read_bytes()))
    assert history.keys() == {"revision", "first_state", "done", "undone", "is_cut_short"}
    ((box, _, classes),) = history["done"]
    assert box == [69, 3, 3, 3] and classes == {"1": 1, "2": 1}


def test_unknown_group_is_rejected(client):
    assert client.send("api/groups/1/classes", {"name": "cup"}) == (400, b"There is no group 1.")


def test_apply_is_offered_only_where_the_method_can_learn(client, project):
    assert client("project")["can_apply"]
    assert not coseg.Project(project.out).can_apply


def test_export_includes_unsaved_edit(client, project):
    client.edit("a.png", save=False, kind="delete", objects=[1])
    client("export", {"format": "csv"})
    assert client.wait_for_job()["count"] == 3
    (table,) = (project.out / "exports" / "csv").glob("*.csv")
    assert table.read_text("utf-8").count("a.png") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("killed", [True, False])
def test_edits_survive_exit_rerun_and_rename(project, create_method, tmp_path, killed):
    # The tests may run as a shell's background job, which inherits SIGINT as ignored.
    script = "import signal as s, coseg.cli; s.signal(s.SIGINT, s.default_int_handler); coseg.cli.main()"
    command = [sys.executable, "-c", script, "edit", project.out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            address = next(line for line in server.stdout if line.startswith("http"))
            Client(address.strip()).edit("a.png", save=killed, **DOT)
        finally:
            server.send_signal(signal.SIGKILL if killed else signal.SIGINT)
    assert server.returncode == (-signal.SIGKILL if killed else 0)
    shutil.rmtree(project.out / "masks")
    (tmp_path / "photos" / "a.png").rename(tmp_path / "photos" / "z.png")
    coseg.run(tmp_path / "photos", project.out, method=create_method(channels=(1, 0, 2)))
    assert read_mask(project, "z.png")[4, 70] == 1


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("std::bad_alloc")])
def test_running_out_of_memory_is_explained_in_requests_and_jobs(client, project, monkeypatch, error):
    def exhaust_memory(*_):
        raise error

    monkeypatch.setattr("coseg.interactive.correction.corrector.apply_mask", exhaust_memory)
    monkeypatch.setattr(project, "apply", exhaust_memory)
    path = client.get_image_route("a.png")
    body = {"stamp": client(f"{path}/objects")["stamp"], "action": DOT}
    status, message = client.send(f"api/{path}/edit", body)
    assert status == 500 and message.startswith(b"Out of memory.")
    client("apply", {})
    assert client.wait_for_job()["error"].startswith("Out of memory.")


def test_undoing_a_deletion_restores_the_steps_of_an_image_that_it_did_not_change(client, project):
    client.edit("a.png", **{**DOT, "class_id": 2})
    client.edit("a.png", kind="delete", objects=[3])
    client("groups/0/classes/2/delete", {})
    assert not client(f"{client.get_image_route('a.png')}/objects")["can_undo"]
    (step,) = client("project")["history"]
    client("history/undo", {"step_id": step["id"]})
    assert client.wait_for_job()["count"] == 2
    client.edit("a.png", kind="undo")
    assert read_mask(project)[4, 70] == 2


def test_undo_rejects_stale_step_id(client, project):
    project.merge_classes(2, 1)
    (step,) = client("project")["history"]
    project.delete_class(1)
    client("history/undo", {"step_id": step["id"]})
    assert client.wait_for_job()["state"] == "failed"
    assert [step["kind"] for step in client("project")["history"]] == ["merge", "delete"]


def test_class_change_keeps_version_tag_of_unaffected_image(client):
    stamp = client.edit("a.png", save=False, **DOT)["stamp"]
    client("groups/0/classes/2/delete", {})
    assert client(f"{client.get_image_route('a.png')}/save", {"stamp": stamp})["stamp"]
