import json
from html.parser import HTMLParser

import numpy as np

import coseg
from coseg.report import html as report_html
from tests.fixtures.compatibility import read_current_fixture


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def list_values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def test_report_shows_run_and_escapes_names(write_squares, tmp_path, create_method):
    for name, colors in {"one.png": "r", "a&amp; #'%.png": "rrr", "none.png": ""}.items():
        directory = write_squares(name, colors).parent
    (directory / "bad.jpg").write_text("text")
    coseg.run(directory, tmp_path / "out", method=create_method(), names=["<script>x</script>"])
    page = ReportParser(tmp_path / "out" / "report.html")

    assert page.list_values("aria-label")[1:] == ["a&amp; #'%.png", "one.png", "none.png"]
    assert page.list_values("class").count("instance") == 4
    assert len(page.list_values("clip-path")) == 2
    for text in [
        "<script>x</script>",
        "4 instances",
        "in 2 of 3 images",
        "1 empty image",
        "colour",
        "not an image",
    ]:
        assert text in page.text
    assert "script" not in [tag for tag, _ in page.tags]
    assert "masks/a%26amp%3B%20%23%27%25.png" in page.list_values("href")
    assert all(
        link.startswith(("data:", "masks/", "#"))
        for link in page.list_values("href") + page.list_values("src")
    )


def test_images_beyond_thumbnail_limit_are_listed_without_thumbnail(
    write_squares, tmp_path, create_method, monkeypatch
):
    monkeypatch.setattr(report_html, "MAX_THUMBNAIL_COUNT", 2)
    coseg.run(
        [write_squares(f"{count}.png", "r" * count) for count in (1, 2, 3)],
        tmp_path / "out",
        method=create_method(),
    )
    page = ReportParser(tmp_path / "out" / "report.html")
    assert page.list_values("aria-label")[1:] == ["3.png", "2.png"]
    assert "masks/1.png" in page.list_values("href")


def test_write_report_updates_graph_and_scene_section_after_edit(tmp_path, output_directory):
    (model_path := tmp_path / "scene.npz").write_bytes(read_current_fixture("scene", "plain.model"))
    (image_path := tmp_path / "room.png").write_bytes(read_current_fixture("scene", "photo.png"))
    coseg.scene.parse(model_path, image_path, output_directory, clusters=8)

    def read_region_labels():
        nodes = json.loads((output_directory / "graphs" / "room.json").read_bytes())["nodes"]
        return [node["label"] for node in nodes if node["kind"] == "region"]

    project, depth_before = (
        coseg.Project(output_directory),
        (output_directory / "depth" / "room.png").read_bytes(),
    )
    (image,) = project.each()
    assert len(read_region_labels()) == len(image.instances) > 1
    project.save(image.id, np.ones_like(image.instance_map), {1: 1}, image.revision)
    project.rename_class(1, "partition")
    project.write_report()
    assert read_region_labels() == ["partition"]
    assert (output_directory / "depth" / "room.png").read_bytes() != depth_before
    page = ReportParser(output_directory / "report.html")
    assert page.list_values("aria-label").count("Parse graph") == 1
    assert "graphs/room.json" in page.list_values("href")
    assert "Scenes" in page.text and "partition 1" in page.text
