"""The page, in a real browser."""

import json

import numpy as np

import coseg
from coseg.editor.redirect import create_redirect_file
from coseg.io.masks import read_id_map
from tests.editor.page_driver import GREEN, MARKUP_NAME, RED, EditorPage, expect


def test_stroke_undo_redo_and_reload(editor):
    before = editor.open_image("a.png").read_saved_mask()
    assert editor.has_overlay_at((10, 20)) and not editor.has_overlay_at((44, 12))
    editor.draw_stroke((50, 15), (50, 20), (50, 25))
    after = editor.read_saved_mask()
    assert np.all(after[11:29, 43:57] == RED) and np.count_nonzero(after != before) < 1.2 * 16 * 20
    assert editor.has_overlay_at((44, 12))
    editor.press_keys("Control+z")
    assert np.array_equal(editor.read_saved_mask(), before) and not editor.has_overlay_at((44, 12))
    editor.press_keys("Control+Shift+z")
    assert np.array_equal(editor.read_saved_mask(), after)

    editor.page.reload()
    editor.expect_instance_count(3)
    assert editor.has_overlay_at((44, 12))
    editor.draw_stroke((30, 15), (30, 25), button="right")
    assert GREEN not in editor.read_saved_mask()


def test_exif_orientation_applies_to_display_and_edits(editor):
    editor.open_image("rotated.jpg")
    script = """async () => {
        const image = document.getElementById("picture");
        const context = new OffscreenCanvas(80, 40).getContext("2d");
        await image.decode();
        context.drawImage(image, 0, 0);
        const [red] = context.getImageData(10, 20, 1, 1).data;
        return [image.naturalWidth, image.naturalHeight, red > 200];
    }"""
    assert editor.page.evaluate(script) == [80, 40, True]
    editor.press_keys("b", "+", "-")
    editor.draw_stroke((70, 5))
    mask = editor.read_saved_mask()
    assert mask.shape == (40, 80) and mask[5, 70] == mask[20, 10] == RED


def test_exact_tools_and_instances(editor):
    editor.open_image("a.png").press_keys("c")
    for corner in [(42, 10), (57, 10), (57, 29), (42, 29)]:
        editor.draw_stroke(corner)
    editor.press_keys("Enter")
    editor.expect_instance_count(3)
    assert np.all(editor.read_saved_mask()[12:28, 44:56] == RED)
    editor.press_keys("k")
    editor.draw_stroke((40, 20), (60, 20))
    editor.expect_instance_count(4)
    editor.press_keys("v")
    editor.draw_stroke((50, 14))
    editor.press_keys("Shift+2")
    assert editor.read_saved_mask()[[14, 26], 50].tolist() == [GREEN, RED]
    editor.press_keys("Control+a", "m")
    assert len(np.unique(editor.read_saved_mask("instances"))) == 2
    editor.press_keys("e")
    editor.draw_stroke((10, 20))
    assert editor.read_saved_mask()[[20, 11], 10].astype(bool).tolist() == [False, True]
    editor.press_keys("Delete")
    assert not editor.read_saved_mask().any()
    editor.press_keys("r", "1")
    editor.draw_stroke((20, 7), (39, 32))
    assert np.all(editor.read_saved_mask()[12:28, 24:36] == RED)


def test_apply_changes_only_the_rest_and_is_undone(editor):
    page = editor.page

    def read_masks():
        return {
            name: read_id_map(editor.output_directory / "masks" / name).tolist()
            for name in ("a.png", "b.png", "c.png")
        }

    editor.open_image("b.png").press_keys("v")
    editor.draw_stroke((30, 20))
    editor.press_keys("Delete", "Enter")
    expect(page.locator("#review-count")).to_have_text("1 of 5 reviewed")
    before = read_masks()
    page.click("#apply")
    page.get_by_text("Show them").click()
    expect(page.locator(".card")).to_have_count(2)
    after = read_masks()
    assert after["b.png"] == before["b.png"] and np.max(after["a.png"]) == np.max(after["c.png"]) == RED
    page.click("#undo-apply")
    expect(page.locator("#notices")).to_have_text("Restored 2 images.")
    assert read_masks() == before


def test_opening_image_activates_one_of_its_classes(editor):
    editor.open_image("b.png").press_keys("2", "b", "g")
    editor.name = "rotated.jpg"
    editor.page.locator(".card", has_text=editor.name).click()
    editor.expect_instance_count(1)
    editor.draw_stroke((70, 5))
    assert editor.read_saved_mask()[5, 70] == RED


def test_every_control_is_visible_in_narrow_window(editor):
    editor.page.set_viewport_size({"width": 680, "height": 500})
    editor.open_image("a.png").expect_instance_count(2)
    editor.press_keys("Control+a")
    expect(editor.page.locator("#selection")).to_be_visible()
    for control in editor.page.locator(":is(button, select, input):visible").all():
        expect(control).to_be_in_viewport(ratio=1)


def test_second_tab_syncs_with_first(editor):
    second = EditorPage(editor.page.context.new_page(), editor.address, editor.output_directory).open_image(
        "b.png"
    )
    editor.open_image("b.png").press_keys("b")
    editor.draw_stroke((70, 20))
    second.expect_instance_count(3)
    second.press_keys("b")
    second.draw_stroke((60, 5))
    mask = second.read_saved_mask()
    assert mask[20, 70] == mask[5, 60] == RED


def test_open_image_reloads_after_run_replaces_its_file(editor, write_squares, create_method):
    editor.open_image("a.png")
    coseg.run(write_squares("a.png", "rrrrrr").parent, editor.output_directory, method=create_method())
    editor.expect_instance_count(6)
    expect(editor.page.locator("#picture")).to_have_js_property("naturalWidth", 120)


def test_open_image_keeps_its_classes_when_run_adds_group(editor, write_squares, create_method, tmp_path):
    def add_group(name):
        for index in range(2):
            write_squares(f"../groups/{name}/{name}{index}.png", name)
        coseg.run(tmp_path / "groups", editor.output_directory, method=create_method(), per_folder=True)

    add_group("r")
    editor.open_image("r0.png")
    add_group("g")
    coseg.Project(editor.output_directory).rename_class(
        coseg.Project(editor.output_directory).classes("r")[0].id, "scarlet", "r"
    )
    expect(editor.page.locator("#photo-classes")).to_contain_text("scarlet")


def test_gallery_names_filters_export_and_help(editor):
    page, name = editor.page, "<img src=y> & co"
    page.goto(editor.address)
    expect(page.locator(".card", has_text=MARKUP_NAME)).to_be_visible()
    page.get_by_title("Rename, merge or delete").nth(1).click()
    page.get_by_label("Name", exact=True).fill(name)
    editor.press_keys("Enter")
    page.get_by_role("button", name=name).click()
    expect(page.locator(".card")).to_have_count(3)
    page.click("#export")
    page.get_by_label("class 1").uncheck()
    editor.press_keys("Enter")
    expect(page.locator("dialog")).to_contain_text("Exported")
    exported = json.loads(
        (editor.output_directory / "exports/coco/annotations/instances_default.json").read_bytes()
    )
    assert [category["name"] for category in exported["categories"]] == [name]
    editor.press_keys("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    editor.press_keys("?")
    expect(page.locator("dialog")).to_contain_text("Smart stroke")


def test_long_gallery_renders_only_visible_cards(editor):
    def repeat_first_image(route):
        image = route.fetch().json()[0]
        route.fulfill(json=[{**image, "name": f"{index}.png"} for index in range(10_000)])

    editor.page.route("**/api/photos", repeat_first_image)
    editor.page.goto(editor.address)
    expect(editor.page.locator("#shown")).to_have_text("10,000 images")
    editor.page.locator("#sheet").evaluate("element => element.scrollTop = element.scrollHeight")
    expect(editor.page.locator(".card", has_text="9999.png")).to_be_in_viewport()
    assert editor.page.locator(".card").count() < 30


def test_the_redirect_file_opens_the_editor(editor, browser):
    with (
        create_redirect_file(editor.address, editor.output_directory) as path,
        browser.new_context() as context,
    ):
        page = context.new_page()
        page.goto(path.as_uri())
        expect(page.locator(".card")).to_have_count(5)
        assert page.url == editor.address
        page.locator("#gallery .add-class").click()
        page.get_by_label("Name", exact=True).fill("spot")
        page.keyboard.press("Enter")
        expect(page.locator("#gallery-classes")).to_contain_text("spot")
