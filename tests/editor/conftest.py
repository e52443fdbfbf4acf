"""Playwright is optional, so only the fixtures that need it import it."""

import pytest
from PIL import ExifTags, Image

import coseg
from coseg.editor.server import serve_project
from tests.editor.test_server import Client


@pytest.fixture
def project(tmp_path, write_squares, create_method):
    for name, colors in {"a.png": "rr", "b.png": "rg", "c.png": "g r"}.items():
        write_squares(name, colors)
    coseg.run(tmp_path / "photos", tmp_path / "out", method=create_method())
    return coseg.Project(tmp_path / "out", method=create_method())


@pytest.fixture
def client(project):
    with serve_project(project) as address:
        yield Client(address)


@pytest.fixture(scope="module")
def browser():
    from benchmarks.harness.browser import launch_chromium

    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def editor(browser, tmp_path, write_squares, create_method):
    from tests.editor.page_driver import MARKUP_NAME, EditorPage

    for name, colors in {"a.png": "rgb", "b.png": "rg", "c.png": "g r", MARKUP_NAME: "r"}.items():
        write_squares(name, colors)
    oriented = Image.open(write_squares("rotated.jpg", "r"))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    oriented.rotate(90, expand=True).save(oriented.filename, exif=exif, quality=100, subsampling=0)
    coseg.run(tmp_path / "photos", tmp_path / "out", method=create_method())
    with (
        serve_project(coseg.Project(tmp_path / "out", method=create_method())) as address,
        browser.new_context(viewport={"width": 1100, "height": 640}) as context,
    ):
        errors = []
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("request", lambda request: request.url.startswith(address) or errors.append(request.url))
        yield EditorPage(context.new_page(), address, tmp_path / "out")
        assert errors == []
