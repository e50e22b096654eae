"""The page in Chromium."""

import json
import re
import time

from playwright.sync_api import expect

import slidescribe
from slidescribe.runs.reviews import Reviews

# The colour of a canvas beside its middle, as red, green, blue and alpha.
MIDDLE = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(canvas.width / 2 + 10, canvas.height / 2 + 10, 1, 1);
  return [...data];
}"""
SLIDE, OVERLAY = "#viewer .openseadragon-canvas > canvas:not(.overlay)", "canvas.overlay"


def wait_for_colour(page, canvas, condition):
    """`condition` is about r, g, b and a, just below and to the right of the middle."""
    found = f"({MIDDLE})(document.querySelector({canvas!r}))"
    page.wait_for_function(f"() => {{ const [r, g, b, a] = {found}; return {condition} }}")


def expect_case(page, id):
    expect(page.locator("h1")).to_have_text(id)


def correct(page):
    page.keyboard.press("c")
    expect(page.locator(".editor input:focus")).to_be_visible()


def test_from_a_run_through_a_correction_and_a_killed_server_to_a_new_model(
    phantoms, slide_model, tiny_encoder, command, visit, tmp_path
):
    run, features = tmp_path / "run", tmp_path / "features"
    drafts = slidescribe.report(
        phantoms.test, slide_model, run, features=features, encoder=str(tiny_encoder), workers=1
    )
    graded = next(d for d in drafts if not d.is_withheld and d.fields.findings[0].get("gleason_primary"))
    server, link = command(run)
    page = visit(link, reviewer=None)
    assert "token" not in page.url

    page.get_by_role("button", name=graded.id).click()
    expect_case(page, graded.id)
    page.get_by_role("button", name="5\N{MULTIPLICATION SIGN}").click()
    expect(page.locator("#scale")).to_contain_text("200 µm5.0")
    page.locator("button.value", has_text="Tumor volume").click()
    expect(page.locator("#evidence h2")).to_have_text("Counted in Tumor volume")
    page.locator(".finding").click()
    page.get_by_role("button", name="Tile 1", exact=True).click()
    expect(page.locator("#scale b")).to_have_text(re.compile("^[25]0 µm"))

    correct(page)
    page.keyboard.press("Tab")
    page.keyboard.press("5")
    page.keyboard.press("Tab")
    page.keyboard.press("3")
    page.get_by_label("Pattern 4 share").fill("")
    expect(page.locator("output")).to_have_text(["8", "4"])
    page.keyboard.press("Control+Enter")
    page.get_by_label("Your name").fill("Dr Ångström")
    page.keyboard.press("Enter")
    expect(page.locator("#tally")).to_contain_text("1 of")
    others = [draft for draft in drafts if not draft.is_withheld and draft is not graded]
    for done, draft in enumerate(others, 2):
        page.get_by_role("button", name=draft.id).click()
        expect_case(page, draft.id)
        page.keyboard.press("a")
        expect(page.locator("#tally")).to_contain_text(f"{done} of")

    server.kill()
    slidescribe.report(phantoms.test, slide_model, run, features=features, encoder=str(tiny_encoder), workers=1)
    page = visit(command(run)[1])
    page.get_by_role("button", name=graded.id).click()
    expect(page.locator(".decision")).to_contain_text("Corrected by Dr Ångström")
    expect(page.locator(".decision")).to_contain_text("Gleason's score 8 (5+3), grade group 4")

    slidescribe.export(run, tmp_path / "reviewed.json", to="json", reviewed=True)
    assert len(json.loads((tmp_path / "reviewed.json").read_text())) == 1 + len(others)
    slidescribe.train(features, tmp_path / "reviewed.json", tmp_path / "model")
    redrafted = {draft.id: draft for draft in slidescribe.report(features, tmp_path / "model")}[graded.id]
    assert "(5+3)" in redrafted.similar_cases[0].report + redrafted.best_guess


def test_evidence_lies_on_its_tissue_and_a_tile_flies_to_it(server, visit):
    page = visit(server.url)
    # The third tile, the strongest and the only dark one, has its corner at the middle of the slide.
    wait_for_colour(page, OVERLAY, "r > 240 && g > 200 && b < 40 && a > 100")
    wait_for_colour(page, SLIDE, "Math.abs(r - 60) < 9")
    page.keyboard.press("h")
    wait_for_colour(page, OVERLAY, "a === 0")
    page.get_by_role("button", name="Tile 2").click()
    wait_for_colour(page, SLIDE, "Math.abs(r - 230) < 9")
    page.keyboard.press("Shift+T")
    wait_for_colour(page, SLIDE, "Math.abs(r - 60) < 9")

    page.keyboard.press("n")
    expect(page.locator("#slides [aria-pressed=true]")).to_have_text("b.tiff")
    page.get_by_role("button", name="Tile 3").click()
    expect(page.locator("#slides [aria-pressed=true]")).to_have_text("a.tiff")
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")


def test_every_decision_works_from_the_keyboard(server, visit, run):
    page = visit(server.url)
    page.keyboard.press("1")
    expect(page.locator(".preview")).to_contain_text("(4+3)")
    page.keyboard.press("Control+Enter")
    expect_case(page, "pair")
    page.keyboard.down("a")
    expect(page.locator("h1")).to_contain_text("<img")
    page.keyboard.down("a")  # Still held, it must not accept this case too.
    page.keyboard.up("a")
    page.keyboard.press("r")
    page.keyboard.type("a poor scan\n")
    expect_case(page, "cut.tiff")
    page.keyboard.press("a")  # There is nothing to accept.
    correct(page)
    page.keyboard.type("DCIS")
    page.keyboard.press("Control+Enter")
    expect_case(page, "odd")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("Reopened cut.tiff")

    reviews = Reviews(run)
    assert [(d.verdict, d.comment) for d in sorted(reviews.latest().values(), key=lambda d: d.number)] == [
        ("corrected", ""),
        ("accepted", ""),
        ("rejected", "a poor scan"),
        ("reopened", ""),
    ]
    assert reviews.history("cut.tiff")[0].report == "Ductal carcinoma in situ"


def test_free_text_is_read_as_one_types_and_a_contradiction_is_not_saved_by_habit(server, visit, run):
    page = visit(server.url)
    correct(page)
    page.get_by_role("button", name="Text", exact=True).click()
    page.get_by_label("Report text").fill("Prostate, biopsy; Adenocarcinoma, Gleason 4+4, grade group ")
    page.keyboard.type("2")
    expect(page.locator(".problems")).to_contain_text("the grade group is 4, not 2")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text("Correct that")
    assert Reviews(run).latest() == {}

    page.get_by_role("button", name="Work out the grades again").click()
    expect(page.get_by_label("Report text")).to_have_value(re.compile("grade group 4$"))
    page.keyboard.press("Control+Enter")
    expect_case(page, "pair")
    assert Reviews(run).latest()["core.tiff"].report.endswith("(4+4), grade group 4")


def test_a_misspelt_diagnosis_is_saved_only_by_the_button_that_says_so(server, visit, run):
    page = visit(server.url)
    correct(page)
    page.keyboard.type("adnocarcnomma")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text('meant to be "adenocarcinoma"?')
    assert Reviews(run).latest() == {}
    page.get_by_role("button", name="Save as written").click()
    expect_case(page, "pair")
    assert "Adnocarcnomma" in Reviews(run).latest()["core.tiff"].report


def write(page, text):
    """Correct the open case as text, and go back to the fields."""
    correct(page)
    page.get_by_role("button", name="Text", exact=True).click()
    page.get_by_label("Report text").fill(text)
    page.get_by_role("button", name="Fields", exact=True).click()


def test_what_was_typed_outlasts_a_change_of_a_field_and_can_be_edited_or_removed(server, visit, run):
    page = visit(server.url)
    write(page, "Prostate, left, biopsy: Carcinoma, tumor volume: 5%, 12 mm. Per Dr Rao\nComment: <b>Call</b> me")
    page.get_by_label("Tumor volume").fill("20")
    expect(page.locator(".preview")).to_contain_text("20%")
    page.get_by_label("Remove: Size").click()
    expect(page.get_by_label("Size", exact=True)).to_have_count(0)
    expect(page.get_by_label("Comment", exact=True).first).to_have_value("<b>Call</b> me")
    page.get_by_label("Side", exact=True).fill("right")
    page.keyboard.press("Control+Enter")
    expect_case(page, "pair")
    assert Reviews(run).latest()["core.tiff"].report.splitlines()[2:] == [
        "Detail) side: right",
        "Detail) other: Per Dr Rao",
        "Detail) comment: <b>Call</b> me",
    ]


def test_another_specimen_is_kept_and_the_reviewer_is_told_that_no_model_can_learn_it(server, visit, run):
    page = visit(server.url)
    write(page, "A. Prostate, biopsy: Chronic inflammation\nB. Prostate, biopsy: Adenocarcinoma, tumor volume: 5%")
    page.get_by_label("Tumor volume").fill("20")
    expect(page.locator(".preview")).to_contain_text(re.compile("Part A.*inflammation.*Part B.*20%", re.DOTALL))
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text("cannot be trained on this report. Its parts differ")
    expect(page.get_by_role("button", name="Save as written")).to_be_visible()
    assert Reviews(run).latest() == {}
    page.get_by_label("Remove: Part A").click()
    expect(page.locator(".problems li")).to_have_count(0)
    page.keyboard.press("Control+Enter")
    expect_case(page, "pair")
    assert Reviews(run).latest()["core.tiff"].report.startswith("Prostate, biopsy;")


def test_a_second_tab_is_told_of_the_first_and_keeps_its_edits(server, visit, run):
    first, second = visit(server.url), visit(server.url)
    correct(second)
    second.get_by_label("Tumor volume").fill("75")
    first.keyboard.press("a")
    expect_case(first, "pair")

    second.keyboard.press("Control+Enter")
    expect(second.locator("#toast")).to_contain_text("nothing was saved")
    expect(second.locator(".decision")).to_contain_text("Accepted by Dr Ito")
    assert [decision.verdict for decision in Reviews(run).history("core.tiff")] == ["accepted"]
    second.keyboard.press("Control+Enter")
    expect_case(second, "pair")
    assert Reviews(run).latest()["core.tiff"].report.endswith("tumor volume: 75%")


def test_the_worklist_follows_a_repeated_report_and_the_open_draft_is_not_swapped(server, visit, run, write_drafts):
    page = visit(server.url)
    page.get_by_label("Organ", exact=True).select_option("Prostate")
    write_drafts(core="Prostate, biopsy; Chronic inflammation")
    expect(page.locator(".row")).to_contain_text(["chronic inflammation"], ignore_case=True)
    expect(page.locator(".row")).to_have_count(1)
    expect(page.locator(".finding")).to_contain_text("adenocarcinoma")
    page.keyboard.press("a")
    expect(page.locator(".finding")).to_contain_text("inflammation")
    assert Reviews(run).latest() == {}


def visit_slowly(visit, server, route):
    """Open the page with one route's requests kept back, as on a slow link. Gives the page, and what lets them go."""
    held, is_released = [], False
    page = visit(
        server.url, routes={route: lambda request: request.continue_() if is_released else held.append(request)}
    )

    def release():
        nonlocal is_released
        deadline = time.monotonic() + 30
        while not held:
            assert time.monotonic() < deadline, f"the page never asked for {route}"
            page.wait_for_timeout(10)
        is_released = True
        for request in held:
            request.continue_()

    return page, release


def test_a_rejection_is_of_the_case_that_its_question_names(server, visit, run):
    page, release = visit_slowly(visit, server, "decisions")
    page.keyboard.press("a")
    page.keyboard.press("r")
    release()
    expect_case(page, "pair")
    expect(page.locator("#question h2")).to_have_text("Reject core.tiff?")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("nothing was saved")
    assert {id: decision.verdict for id, decision in Reviews(run).latest().items()} == {"core.tiff": "accepted"}


def test_no_correction_starts_on_a_case_that_is_about_to_go(server, visit):
    page, release = visit_slowly(visit, server, "decisions")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.keyboard.press("a")
    page.keyboard.press("c")
    release()
    expect_case(page, "pair")
    assert not [url for url in asked if "/form/" in url]


def test_the_scale_bar_hides_no_button_in_a_small_window(server, visit):
    page = visit(server.url)
    page.set_viewport_size({"width": 960, "height": 640})
    expect(page.locator("#scale b")).to_be_visible()
    scale, powers = (page.locator(id).bounding_box() for id in ("#scale", "#powers"))
    assert scale["y"] + scale["height"] <= powers["y"]


def test_grades_typed_ahead_of_the_server_go_to_their_own_fields(server, visit):
    page, release = visit_slowly(visit, server, "form/from-fields")
    correct(page)
    for key in ("Tab", "4", "Tab", "5"):
        page.keyboard.press(key)
    release()
    expect(page.locator(".preview")).to_contain_text("(4+5)")


def test_scrolling_over_a_quantity_does_not_change_it(server, visit):
    page = visit(server.url)
    correct(page)
    volume = page.get_by_label("Tumor volume")
    volume.click()
    page.mouse.wheel(0, 100)
    expect(volume).not_to_be_focused()
    expect(volume).to_have_value("50")


def test_a_half_typed_term_is_not_lost_without_a_question(server, visit):
    page = visit(server.url)
    page.on("dialog", lambda question: question.dismiss())
    correct(page)
    page.keyboard.type("Zebra")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Diagnosis", exact=True)).to_have_value("Zebra")


def test_the_diagnosis_that_moves_up_shows_its_own_name(server, visit):
    page = visit(server.url)
    correct(page)
    diagnoses = page.get_by_label("Diagnosis", exact=True)
    page.get_by_label("Add a diagnosis").fill("Chronic inflammation")
    page.keyboard.press("Enter")
    expect(diagnoses).to_have_count(2)
    diagnoses.first.fill("")
    page.keyboard.press("Enter")
    expect(diagnoses).to_have_count(1)
    expect(diagnoses).to_have_value("Chronic inflammation")


def test_search_and_filters_and_markup_that_stays_text(server, visit):
    page = visit(server.url)
    ids = page.locator(".row b")
    expect(page.locator(".other").last).to_contain_text("<img src=x")
    page.get_by_role("button", name="No draft").click()
    expect(ids).to_have_text(["cut.tiff", "odd"])
    page.get_by_role("button", name="No draft").click()
    page.keyboard.press("/")
    page.keyboard.type("B.TIFF")
    expect(ids).to_have_text(["pair"])
    page.get_by_label("Search").fill("uncertain adenoma")
    page.keyboard.press("Enter")
    expect(page.locator(".caution")).to_contain_text("<img src=x")
    page.reload()
    expect(page.locator("h1")).to_contain_text("<img src=x")
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_run_from_features_shows_its_tiles_without_the_picture(write_drafts, serve, visit):
    page = visit(serve(write_drafts(slides=False)).url)
    expect(page.locator("#no-picture")).to_contain_text("--slides")
    wait_for_colour(page, OVERLAY, "r > 180 && b < 100 && a === 255")
    accept = page.get_by_role("button", name="Accept", exact=True)
    accept.click()
    expect_case(page, "pair")
    accept.dispatch_event("click", {"detail": 2})  # The second half of a slow double click.
    page.keyboard.press("r")
    page.keyboard.press("Enter")
    expect(page.locator(".row small").nth(1)).to_have_text("Rejected")


def test_a_tile_that_fails_does_not_pass_for_glass(server, visit):
    page = visit(server.url, routes={"tile?*": lambda request: request.abort()})
    expect(page.locator("#no-picture")).to_contain_text("could not be loaded")
