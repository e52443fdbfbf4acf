"""The export dialog's saved options, in a real browser."""

import pytest

import coseg
from coseg.editor.server import serve_project
from tests.editor.page_driver import expect

ACCEPTED_ONLY, PER_INSTANCE = "Accepted photos only", "A cropped file for each object"


@pytest.fixture
def page(editor):
    project = coseg.Project(editor.output_directory)
    image = project.photos(order="confidence")[0]
    project.accept(image.id, image.revision)
    editor.page.goto(editor.address)
    expect(editor.page.locator(".card")).to_have_count(5)
    return editor.page


def open_dialog(page, format_name):
    page.click("#export")
    page.get_by_label("Format").select_option(format_name)


def submit_export(page, expected_count):
    page.locator("dialog").get_by_role("button", name="Export").click()
    expect(page.locator("dialog")).to_contain_text(f"Exported {expected_count} image")
    page.get_by_role("button", name="Close").click()


def get_checked_labels(page):
    return page.locator("dialog label:visible:has(:checked[type=checkbox])").all_inner_texts()


def test_options_are_restored_in_another_launch(editor, page, browser):
    open_dialog(page, "cutout")
    page.get_by_label("class 1").uncheck()
    for label in ("class 2", ACCEPTED_ONLY, PER_INSTANCE):
        page.get_by_label(label).check()
    submit_export(page, 1)
    with serve_project(coseg.Project(editor.output_directory)) as address, browser.new_context() as context:
        second_page = context.new_page()
        second_page.goto(address)
        expect(second_page.locator(".card").first).to_be_visible()
        second_page.click("#export")
        assert second_page.get_by_label("Format").input_value() == "cutout"
        assert get_checked_labels(second_page) == ["class 2", PER_INSTANCE, ACCEPTED_ONLY]
        submit_export(second_page, 1)


def test_changing_the_format_does_not_drop_accepted_only(page):
    open_dialog(page, "csv")
    submit_export(page, 5)
    open_dialog(page, "coco")
    page.get_by_label(ACCEPTED_ONLY).check()
    page.get_by_label("Format").select_option("csv")
    assert page.get_by_label(ACCEPTED_ONLY).is_checked()
    page.get_by_label("Format").select_option("coco")
    submit_export(page, 1)

    open_dialog(page, "yolo")
    assert page.get_by_label(ACCEPTED_ONLY).is_checked()
    page.get_by_label("Format").select_option("csv")
    assert not page.get_by_label(ACCEPTED_ONLY).is_checked()
    page.get_by_label("Format").select_option("coco")
    assert page.get_by_label(ACCEPTED_ONLY).is_checked()
    warning = page.get_by_text("includes unreviewed images")
    assert not warning.is_visible()
    page.get_by_label(ACCEPTED_ONLY).uncheck()
    assert warning.is_visible()
    submit_export(page, 5)


def test_a_deleted_class_is_named_and_the_default_is_selected(editor, page):
    open_dialog(page, "csv")
    page.get_by_label("class 1").uncheck()
    submit_export(page, 5)
    project = coseg.Project(editor.output_directory)
    project.add_class("spot")
    project.delete_class(2)
    expect(page.locator("#gallery-classes .row .truncate")).to_have_text(["class 1", "spot"])
    open_dialog(page, "csv")
    expect(page.locator("dialog")).to_contain_text("since the last export: “class 2”")
    assert get_checked_labels(page) == ["class 1", "spot"]
