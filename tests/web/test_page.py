"""The page in Chromium. Tests with `reviewers` or `visit_together` have two tabs, and 300 ms of delay on requests."""

import json
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

import slidescribe
from slidescribe.runs.reviews import Reviews
from slidescribe.runs.run import read_run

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


def accept(page):
    expect(page.get_by_role("button", name="Accept", exact=True)).to_be_enabled()
    page.keyboard.press("a")


def expect_text(page, pattern):
    expect(page.get_by_label("Report text")).to_have_value(re.compile(pattern, re.DOTALL))


def verdicts(run):
    return {id: (decision.verdict, decision.reviewer) for id, decision in Reviews(run).latest().items()}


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
    for line in (".specimen", ".finding", ".value:has-text('Grade group')"):
        expect(page.locator(f"{line} .chance").first).to_contain_text("%")
    expect(page.locator(".legend")).to_have_text("WeakStrong")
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
        accept(page)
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
    expect(page.locator("#slides [aria-pressed=true] span")).to_have_text("b.tiff")
    page.get_by_role("button", name="Tile 3").click()
    expect(page.locator("#slides [aria-pressed=true] span")).to_have_text("a.tiff")
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")


def test_every_decision_works_from_the_keyboard(server, visit, run):
    page = visit(server.url)
    page.keyboard.press("1")
    expect_text(page, r"\(4\+3\)")
    page.keyboard.press("Control+Enter")
    expect_case(page, "pair")
    expect(page.get_by_role("button", name="Accept", exact=True)).to_be_enabled()
    page.keyboard.down("a")
    expect(page.locator("h1")).to_contain_text("<img")
    expect(page.get_by_role("button", name="Accept", exact=True)).to_be_enabled()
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
    assert Reviews(run).latest()["core.tiff"].report.endswith("Gleason 4+4, grade group 4")


def test_a_misspelt_diagnosis_is_saved_only_by_the_button_that_says_so(server, visit, run):
    page = visit(server.url)
    correct(page)
    page.keyboard.type("adnocrcnoma")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text('meant to be "adenocarcinoma"?')
    assert Reviews(run).latest() == {}
    page.get_by_role("button", name="Save as written").click()
    expect_case(page, "pair")
    assert "Adnocrcnoma" in Reviews(run).latest()["core.tiff"].report


def write(page, text):
    """Type over the whole report, and wait until the fields have followed."""
    correct(page)
    with page.expect_response("**/from-text?*"):
        page.get_by_label("Report text").fill(text)
    expect(page.locator(".editor").get_by_label("Organ")).to_be_enabled()


def test_another_specimen_is_kept_and_the_reviewer_is_told_that_no_model_can_learn_it(server, visit, run):
    page = visit(server.url)
    write(page, "A. Prostate, biopsy: Chronic inflammation\nB. Prostate, biopsy: Adenocarcinoma, tumor volume: 5%")
    page.get_by_label("Tumor volume").fill("20")
    expect_text(page, "^A.*inflammation\nB.*20%$")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text("cannot be trained on this report. Its parts differ")
    assert Reviews(run).latest() == {}
    page.get_by_role("button", name="Save as written").click()
    expect_case(page, "pair")
    assert Reviews(run).latest()["core.tiff"].report.startswith("A. Prostate")


def test_a_second_tab_is_told_of_the_first_and_keeps_its_edits(server, visit, run):
    first, second = visit(server.url), visit(server.url)
    correct(second)
    second.get_by_label("Tumor volume").fill("75")
    accept(first)
    expect_case(first, "pair")

    second.keyboard.press("Control+Enter")
    expect(second.locator("#toast")).to_contain_text("nothing was saved")
    expect(second.locator(".decision")).to_contain_text("Accepted by Dr Ito")
    assert [decision.verdict for decision in Reviews(run).history("core.tiff")] == ["accepted"]
    second.keyboard.press("Control+Enter")
    # Which case comes next depends on whether this tab has heard yet what the first has open.
    expect(second.locator("#toast")).to_contain_text("Corrected core.tiff")
    assert Reviews(run).latest()["core.tiff"].report.endswith("tumor volume: 75%")


def test_the_worklist_follows_a_repeated_report_and_the_open_draft_is_not_swapped(server, visit, run, write_drafts):
    page = visit(server.url)
    page.get_by_label("Organ", exact=True).select_option("Prostate")
    write_drafts(core="Prostate, biopsy; Chronic inflammation")
    expect(page.locator(".row")).to_contain_text(["chronic inflammation"], ignore_case=True)
    expect(page.locator(".row")).to_have_count(1)
    expect(page.locator(".finding")).to_contain_text("adenocarcinoma")
    accept(page)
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
    page, release = visit_slowly(visit, server, "decisions?*")
    accept(page)
    page.keyboard.press("r")
    release()
    expect_case(page, "pair")
    expect(page.locator("#question h2")).to_have_text("Reject core.tiff?")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("nothing was saved")
    assert {id: decision.verdict for id, decision in Reviews(run).latest().items()} == {"core.tiff": "accepted"}


def test_no_correction_starts_on_a_case_that_is_about_to_go(server, visit):
    page, release = visit_slowly(visit, server, "decisions?*")
    accept(page)
    page.keyboard.press("c")
    expect(page.locator(".editor")).to_have_count(0)
    release()
    expect_case(page, "pair")


def test_the_scale_bar_hides_no_button_in_a_small_window(server, visit):
    page = visit(server.url)
    page.set_viewport_size({"width": 768, "height": 640})
    expect(page.locator("#scale b")).to_be_visible()
    scale, powers = (page.locator(id).bounding_box() for id in ("#scale", "#powers"))
    assert scale["y"] + scale["height"] <= powers["y"]


def test_grades_typed_ahead_of_the_server_go_to_their_own_fields(server, visit):
    page, release = visit_slowly(visit, server, "form/from-fields?*")
    correct(page)
    for key in ("Tab", "4", "Tab", "5"):
        page.keyboard.press(key)
    release()
    expect_text(page, r"\(4\+5\)")


def test_scrolling_over_a_quantity_does_not_change_it(server, visit):
    page = visit(server.url)
    correct(page)
    volume = page.get_by_label("Tumor volume")
    volume.click()
    page.mouse.wheel(0, 100)
    page.keyboard.press("Tab")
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
    button = page.get_by_role("button", name="Accept", exact=True)
    button.click()
    expect_case(page, "pair")
    expect(button).to_be_enabled()
    button.dispatch_event("click", {"detail": 2})  # The second half of a slow double click.
    page.keyboard.press("r")
    page.keyboard.press("Enter")
    expect(page.locator(".row small").nth(1)).to_have_text("Rejected")


def test_a_tile_that_fails_does_not_pass_for_glass(server, visit):
    page = visit(server.url, routes={"tile?*": lambda request: request.abort()})
    expect(page.locator("#no-picture")).to_contain_text("could not be loaded")


@pytest.fixture
def reviewers(server, visit_together):
    """Dr Ito is on the first case, and Dr Rao on the last."""
    return visit_together(server.url, "unscaled.tiff")


def go_to(page, id):
    page.locator(".row", has_text=id).click()
    expect_case(page, id)


def test_undo_takes_back_ones_own_decision_and_the_list_follows_a_colleague(reviewers, run):
    ito, rao = reviewers
    go_to(rao, "pair")
    correct(rao)
    rao.keyboard.type("Tubular adenocarcinoma")
    rao.keyboard.press("Control+Enter")
    expect(ito.locator(".row", has_text="pair")).to_contain_text("Corrected")
    expect(ito.locator("#tally")).to_have_text("1 of 6 reviewed")
    accept(ito)
    ito.keyboard.press("u")  # Before the server has answered.
    expect(ito.locator("#toast")).to_contain_text("Reopened core.tiff")
    expect_case(ito, "core.tiff")
    accept(ito)
    expect(ito.locator("#tally")).to_have_text("2 of 6 reviewed")
    go_to(ito, "pair")
    ito.keyboard.press("u")  # With the colleague's case on the screen.
    expect_case(ito, "core.tiff")
    assert verdicts(run) == {"core.tiff": ("reopened", "Dr Ito"), "pair": ("corrected", "Dr Rao")}

    go_to(ito, "pair")
    ito.get_by_role("button", name="Reopen").click()
    expect(ito.locator("#question h2")).to_have_text("Withdraw the decision of Dr Rao on pair?")
    ito.keyboard.press("Enter")
    expect(rao.locator("#toast")).to_contain_text("Dr Ito has reopened pair, which replaces your decision.")


def test_undoing_what_replaced_a_colleagues_decision_brings_that_back(reviewers, run):
    ito, rao = reviewers
    go_to(rao, "pair")
    accept(rao)
    expect(ito.locator(".row", has_text="pair")).to_contain_text("Accepted")
    go_to(ito, "pair")
    correct(ito)
    ito.keyboard.type("Tubular adenocarcinoma")
    ito.keyboard.press("Control+Enter")
    expect(ito.locator("#toast")).to_contain_text("Corrected pair")
    ito.keyboard.press("u")
    expect(ito.locator(".decision")).to_contain_text("Accepted by Dr Rao")
    expect(ito.locator("#toast")).to_have_text("Undone. The decision of Dr Rao on pair stands again.")
    ito.keyboard.press("u")
    expect(ito.locator("#toast")).to_contain_text("You have no decision to undo.")
    first, *_, last = history = Reviews(run).history("pair")
    assert [one.verdict for one in history] == ["accepted", "corrected", "reopened", "accepted"]
    assert replace(last, number=first.number) == first


def test_the_next_tile_is_flown_to_straight_after_a_resize(server, visit):
    page = visit(server.url)
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#view")).to_have_class("whole")
    # In one task, so that the viewer learns of its new size only after the key.
    page.evaluate("""() => {
      document.querySelector("#viewer").style.width = "90%";
      document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "t", bubbles: true }));
    }""")
    expect(page.locator("#scale span")).to_have_text(re.compile(r"^4\.[5-9]"))  # The whole slide is at 2.8.


def test_two_reviewers_pass_each_other_and_see_each_others_decisions(reviewers):
    ito, rao = reviewers
    go_to(rao, "core.tiff")
    expect(ito.locator(".colleague")).to_have_text("Dr Rao has it open")
    go_to(rao, "pair")
    expect(ito.locator(".colleague")).to_have_count(0)
    accept(ito)
    expect(ito.locator("h1")).to_contain_text("<img")
    go_to(ito, "pair")
    accept(rao)
    expect(ito.locator(".decision")).to_contain_text("Accepted by Dr Rao")


def test_each_tab_decides_under_its_own_name(server, visit, run):
    first, second = (visit(f"{server.url}#case={id}", None, delay_ms=300) for id in ("core.tiff", "pair"))
    for page, name in ((first, "Dr Ito"), (second, "Dr Rao")):
        page.locator("#reviewer").click()
        page.keyboard.type(f"{name}\n")
        expect(page.locator("#reviewer")).to_have_text(name)
    for page in (first, second):
        accept(page)
    expect(first.locator("#tally")).to_contain_text("2 of")
    assert verdicts(run) == {"core.tiff": ("accepted", "Dr Ito"), "pair": ("accepted", "Dr Rao")}


def press_at_once(page, keys):
    """As one burst, which a loaded machine could not give with a call for each key."""
    press = "key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    page.evaluate(f"keys => [...keys].forEach({press})", keys)


def test_typing_never_decides_a_case(reviewers, run):
    ito, rao = reviewers
    expect(ito.get_by_role("button", name="Accept", exact=True)).to_be_enabled()
    ito.keyboard.type("cAdenosis and urate")
    expect(ito.get_by_label("Diagnosis", exact=True)).to_have_value("Adenosis and urate")

    expect(rao.get_by_role("button", name="Accept", exact=True)).to_be_enabled()
    press_at_once(rao, "gland")
    rao.get_by_label("Organ", exact=True).focus()
    rao.keyboard.type("Prostate")
    expect(rao.locator(".row b")).to_have_text(["core.tiff"])
    expect(rao.get_by_label("Organ", exact=True)).to_be_focused()
    expect(rao.locator("#question")).to_be_hidden()
    expect(rao.locator("body")).not_to_have_class("typing")
    expect_case(rao, "unscaled.tiff")
    assert verdicts(run) == {}


def test_a_double_tap_does_not_accept_the_next_case(reviewers, run):
    ito, _ = reviewers
    # The second tap comes just as the next case appears.
    ito.evaluate("""() => new MutationObserver((_, observer) => {
      if (document.querySelector("h1")?.textContent !== "pair") return;
      observer.disconnect();
      document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
    }).observe(document.body, { subtree: true, childList: true, characterData: true })""")
    accept(ito)
    expect_case(ito, "pair")
    correct(ito)  # It would not open while a decision was on its way.
    assert verdicts(run) == {"core.tiff": ("accepted", "Dr Ito")}


def test_a_reworded_diagnosis_keeps_the_values_on_the_screen_or_is_not_saved_unseen(reviewers, run):
    ito, rao = reviewers
    correct(ito)
    ito.keyboard.type("Acinar adenocarcinoma with cribriform pattern")
    ito.keyboard.press("Control+Enter")
    expect(ito.locator("#toast")).to_contain_text("Corrected core.tiff")
    assert (
        Reviews(run)
        .latest()["core.tiff"]
        .report.endswith("with cribriform pattern, Gleason's score 7 (3+4), grade group 2, tumor volume: 50%")
    )

    go_to(rao, "pair")
    correct(rao)
    rao.keyboard.type("Chronic inflammation")
    rao.keyboard.press("Control+Enter")
    expect(rao.locator("#toast")).to_contain_text(re.compile("Not saved yet.*tumor volume"))
    expect_text(rao, "Chronic inflammation$")
    rao.keyboard.press("Control+Enter")
    expect(rao.locator("#toast")).to_contain_text("Corrected pair")


def test_values_are_not_dropped_unseen_by_a_quick_answer_or_a_held_key(server, visit, run):
    page = visit(f"{server.url}#case=pair")
    correct(page)
    # A click on Save first sends the term, and a quick server answers before the button is let go.
    page.evaluate("""() => new MutationObserver((_, observer) => {
      if (!document.querySelector(".problems").textContent.includes("Taken out")) return;
      observer.disconnect();
      document.querySelector("#actions .primary").click();
    }).observe(document.body, { subtree: true, childList: true, characterData: true })""")
    page.keyboard.type("Chronic inflammation")
    page.keyboard.press("Tab")
    expect(page.locator("#toast")).to_contain_text(re.compile("Not saved yet.*tumor volume"))
    is_saving = page.evaluate("""() => {
      const held = { key: "Enter", ctrlKey: true, repeat: true, bubbles: true };
      document.body.dispatchEvent(new KeyboardEvent("keydown", held));
      return document.querySelector(".editor").inert;
    }""")
    assert (is_saving, verdicts(run)) == (False, {})
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text("Corrected pair")


def test_a_text_that_did_not_reach_the_server_is_not_overwritten_from_the_fields(server, visit, run):
    failures = ["failed"]
    routes = {"form/from-text?*": lambda route: route.abort(failures.pop()) if failures else route.continue_()}
    page = visit(server.url, routes=routes)
    correct(page)
    page.get_by_label("Report text").fill("Prostate, biopsy; No tumor present")
    expect(page.locator(".problems")).to_contain_text("does not answer")
    expect(page.get_by_label("Tumor volume")).to_be_disabled()
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text("Corrected core.tiff")
    assert Reviews(run).latest()["core.tiff"].report == "Prostate, biopsy; No tumor present"


def test_a_comment_stays_with_its_author_through_a_second_correction(reviewers):
    ito, rao = reviewers
    correct(ito)
    ito.get_by_label("Tumor volume").fill("20")
    ito.get_by_label("Comment").fill("I saw the levels")
    ito.keyboard.press("Control+Enter")
    expect_case(ito, "pair")
    go_to(ito, "core.tiff")
    correct(ito)
    expect(ito.get_by_label("Comment")).to_have_value("I saw the levels")

    go_to(rao, "core.tiff")
    rao.get_by_role("button", name="Reopen").click()
    rao.keyboard.press("Enter")
    expect(rao.locator("#toast")).to_contain_text("Reopened core.tiff")
    correct(rao)
    expect_text(rao, "tumor volume: 20%$")
    expect(rao.get_by_label("Comment")).to_have_value("")


def test_a_refusal_names_its_case_once_the_reviewer_has_moved_on(server, visit):
    held = []
    ito, rao = visit(server.url, routes={"decisions?*": lambda route: held.append(route)}), visit(server.url, "Dr Rao")
    accept(ito)
    go_to(ito, "odd")
    accept(rao)
    expect(rao.locator("#toast")).to_contain_text("Accepted core.tiff")
    held.pop().continue_()
    expect(ito.locator("#toast")).to_contain_text("core.tiff: Dr Rao accepted this case")


def test_a_reviewers_own_words_and_the_organ_are_kept(reviewers, run):
    ito, rao = reviewers
    own = "Prostate, left, needle biopsy:\nProstatic adenocarcinoma, GS {}, in 2 of 3 cores.\nComment: <b>Call</b> me"
    write(ito, own.format("3+4=7 (GG 2)"))
    ito.get_by_role("radiogroup", name="Primary Gleason pattern").get_by_label("4").click()
    ito.keyboard.press("Control+Enter")
    write(rao, "Adnocrcnoma")
    expect(rao.locator(".problems")).to_contain_text('meant to be "adenocarcinoma"?')
    rao.get_by_label("Report text").fill("Hyperplastic polyp")
    rao.keyboard.press("Control+Enter")
    expect(ito.locator("#tally")).to_contain_text("2 of")
    assert {id: decision.report for id, decision in Reviews(run).latest().items()} == {
        "core.tiff": own.format("4+4=8 (GG 4)"),
        "unscaled.tiff": "Colon, biopsy;\n  Hyperplastic polyp",
    }


def test_a_volume_is_saved_as_it_was_meant_and_an_undone_correction_comes_back(reviewers, run):
    ito, _ = reviewers
    correct(ito)
    ito.get_by_label("Tumor volume").select_text()
    ito.keyboard.type("<5")
    ito.keyboard.press("Control+Enter")
    expect(ito.locator("#toast")).to_contain_text('cannot be "<5"')
    ito.get_by_label("Tumor volume").select_text()
    ito.keyboard.type("2,5")
    ito.get_by_label("Comment").fill("One focus")
    ito.keyboard.press("Control+Enter")
    expect_case(ito, "pair")
    assert Reviews(run).latest()["core.tiff"].report.endswith("tumor volume: 2.5%")

    ito.keyboard.press("u")
    expect_case(ito, "core.tiff")
    correct(ito)
    expect_text(ito, r"tumor volume: 2\.5%$")
    expect(ito.get_by_label("Comment")).to_have_value("One focus")
    ito.get_by_role("button", name="Start from the draft").click()
    expect_text(ito, "tumor volume: 50%$")


def test_a_refused_rejection_keeps_its_reason(reviewers, run):
    ito, rao = reviewers
    ito.keyboard.press("r")
    ito.keyboard.type("Folded section")
    go_to(rao, "core.tiff")
    accept(rao)
    expect(rao.locator("#tally")).to_contain_text("1 of")
    ito.keyboard.press("Enter")
    expect(ito.locator("#toast")).to_contain_text("nothing was saved")
    ito.keyboard.press("r")
    ito.keyboard.press("Enter")
    expect(ito.locator("#toast")).to_contain_text("Rejected core.tiff")
    assert Reviews(run).latest()["core.tiff"].comment == "Folded section"


def test_search_keeps_a_negation_and_a_grade_with_their_words(write_reports, serve, visit_together):
    cancer = "Prostate, biopsy; Acinar adenocarcinoma, Gleason {}, tumor volume: 10%"
    texts = {"s1": cancer.format("4+4"), "s14": cancer.format("3+3"), "s2": "Prostate, biopsy; No tumor present"}
    texts |= {"s3": "Bladder, biopsy; Non-invasive papillary urothelial carcinoma"}
    page, _ = visit_together(serve(write_reports(texts)).url, "s2")
    for query, ids in {
        "no tumor": ["s2"],
        "grade group 1": ["s14"],
        "Gleason 8": ["s1"],
        "prostate 3+3": ["s14"],
        "carcinoma": ["s1", "s14", "s3"],
        "invasive": [],
        "non-invasive": ["s3"],
        "S1": ["s1", "s14"],
        "(": ["s1", "s14"],
    }.items():
        page.get_by_label("Search").fill(query)
        assert sorted(page.locator(".row b").all_inner_texts()) == ids, query


def test_the_colours_leave_the_cells_bare_where_a_tile_is_looked_at_and_at_high_power(reviewers):
    ito, _ = reviewers
    for look in ("Tile 1", "10\N{MULTIPLICATION SIGN}", "20\N{MULTIPLICATION SIGN}"):
        ito.keyboard.press("0")
        wait_for_colour(ito, OVERLAY, "r > 240 && a > 100")
        ito.get_by_role("button", name=look, exact=True).click()
        wait_for_colour(ito, OVERLAY, "a === 0")


def test_positive_slides_are_marked_and_a_quantity_goes_to_a_slide_that_has_it(reviewers):
    _, rao = reviewers
    go_to(rao, "pair")
    expect(rao.locator("#slides button", has=rao.get_by_label("Positive"))).to_have_text(["b.tiffcancer 97%, 2 tiles"])
    rao.get_by_role("button", name="a.tiff").click()
    rao.locator("button.value", has_text="Tumor volume").click()
    expect(rao.locator("#slides [aria-pressed=true] span")).to_have_text("b.tiff")


BENIGN_CORE, CORE = "Prostate, biopsy; No tumor present", "Prostate, biopsy; Acinar adenocarcinoma, Gleason 3+4"


def test_a_plausible_cancer_is_coloured_first_and_weak_evidence_looks_weak(write_cases, serve, visit_together):
    alternatives = [{"report": CORE, "probability": 0.3}]
    doubted = {"cancer_probability": 0.4, "fields_confidence": 0.6, "alternatives": alternatives}
    support = {"no tumor present": [1, 1, 0, 1], "acinar adenocarcinoma": [0, 0, 0.9, 0]}
    weak = {"acinar adenocarcinoma": [0, 0, 0.2, 0]}
    run = write_cases(("doubted", BENIGN_CORE, doubted, support), ("weak", CORE, {"fields_confidence": 0.6}, weak))
    ito, rao = visit_together(serve(run).url, "weak")
    expect(ito.locator("#evidence h2")).to_have_text("Evidence for Acinar adenocarcinoma")
    wait_for_colour(ito, OVERLAY, "r > 180 && b < 40 && a > 100")
    ito.locator(".finding").click()
    wait_for_colour(ito, OVERLAY, "a === 0")
    ito.get_by_label("Evidence for acinar adenocarcinoma").click()
    wait_for_colour(ito, OVERLAY, "r > 180 && a > 100")
    wait_for_colour(rao, OVERLAY, "r < 40 && b > 180 && a > 0 && a < 60")
    expect(rao.locator(".legend")).to_have_text("WeakStrong")


def test_a_slide_with_no_tumor_opens_bare_and_the_next_case_is_coloured_again(write_cases, serve, visit):
    benign = "a", BENIGN_CORE, {"cancer_probability": 0}, {"no tumor present": [1] * 4}
    page = visit(serve(write_cases(benign, ("b", CORE, {}, {"acinar adenocarcinoma": [1] * 4}))).url)
    for key, id, is_coloured in (("n", "a", "false"), ("p", "b", "true")):
        page.keyboard.press(key)
        expect_case(page, id)
        expect(page.get_by_role("button", name="Colours")).to_have_attribute("aria-pressed", is_coloured)


def test_each_field_has_its_probability_and_a_likelier_alternative_says_why(write_cases, serve, visit_together):
    chances = [("organ", 0.999, None), ("diagnosis", 0.97, None), ("grade_group", 0.41, "acinar adenocarcinoma")]
    changes = {
        "confidence": 0.02,
        "fields_confidence": 0.34,
        "field_probabilities": [
            {"field": field, "label": field, "value": "", "probability": chance, "finding": finding}
            for field, chance, finding in chances
        ],
        "alternatives": [{"report": BENIGN_CORE, "probability": 0.36, "note": "Cancer is likelier, in any grade."}],
        "batch_warning": "These look like another laboratory's slides.",
    }
    ito, _ = visit_together(serve(write_cases(("a", CORE, changes, {}))).url, "a")
    for line, chance in ((".specimen", ">99%"), (".finding", "97%"), (".value:has-text('Grade group')", "41%")):
        expect(ito.locator(f"{line} .chance")).to_have_text(chance)
    expect(ito.locator("[data-doubt]")).to_have_text(["41%"])
    expect(ito.locator(".meter")).to_have_text(["All fields right34%"])
    expect(ito.locator(".row small")).to_have_text("34%")
    expect(ito.locator(".alternative")).to_contain_text(re.compile("36%.*Cancer is likelier, in any grade."))
    expect(ito.locator("#banner")).to_have_text("These look like another laboratory's slides.")


def test_a_case_whose_slides_changed_is_open_again_and_says_why(write_cases, serve, visit_together):
    run = write_cases(("a", CORE, {"tissue": "first"}, {}))
    ito, rao = visit_together(serve(run).url, "a")
    write(ito, BENIGN_CORE)
    ito.keyboard.press("Control+Enter")
    expect(rao.locator(".decision")).to_contain_text("Corrected by Dr Ito")

    write_cases(("a", CORE, {"tissue": "second"}, {}))
    expect(rao.locator(".row small")).to_have_text("Open again")
    expect(rao.locator("#tally")).to_have_text("0 of 1 reviewed")
    expect(rao.locator(".caution")).to_contain_text("its slides have changed since it was corrected by Dr Ito")
    expect(rao.locator(".decision")).to_have_count(0)
    expect(rao.locator(".history")).to_contain_text(re.compile("Corrected by Dr Ito.*slides have changed.*No tumor"))
    correct(rao)
    expect_text(rao, "Acinar")  # What was said of the other slides is not offered.
    rao.keyboard.press("Escape")
    accept(rao)
    expect(ito.locator(".row small")).to_have_text("Accepted")


@pytest.mark.parametrize(("own", "asked"), [("cap", None), (None, "cap")])
def test_what_is_offered_saved_and_printed_is_in_the_style(write_cases, serve, visit, tmp_path, own, asked):
    run = write_cases(("a", CORE, {}, {}), ("b", CORE, {}, {}), style=own)
    page = visit(serve(run, style=asked).url)
    correct(page)
    for key in ("Tab", "4", "Control+Enter"):
        page.keyboard.press(key)
    expect_case(page, "b")
    assert "PROSTATE, BIOPSY:" in page.evaluate("fetch('print?id=b').then(answer => answer.text())")
    accept(page)
    expect(page.locator(".decision")).to_have_text(re.compile(r"^Accepted by Dr Ito[^.]*$"))
    worded = "PROSTATE, BIOPSY:\n- Prostatic acinar adenocarcinoma, Gleason score {}."
    assert [(one.verdict, one.report) for one in Reviews(run).latest().values()] == [
        ("corrected", worded.format("4+4=8 (Grade Group 4)")),
        ("accepted", worded.format("3+4=7 (Grade Group 2)")),
    ]
    submitted = slidescribe.export(run, tmp_path / "submission.json", to="submission", reviewed=True)
    assert submitted[1].written == read_run(run).drafts[1].best_guess


@pytest.mark.parametrize(("own", "asked"), [("cap", None), (None, "cap")])
def test_search_finds_a_draft_by_the_words_of_its_style(write_cases, serve, visit, own, asked):
    run = write_cases(("a", CORE, {}, {}), ("b", BENIGN_CORE, {}, {}), style=own)
    page = visit(serve(run, style=asked).url)
    for query, ids in {"negative for tumor": ["b"], "no tumor": ["b"], "prostatic": ["a"]}.items():
        page.get_by_label("Search").fill(query)
        assert page.locator(".row b").all_inner_texts() == ids, query


def test_a_run_of_the_first_release_opens_with_its_decision(tmp_path, serve, visit):
    run = shutil.copytree(Path(__file__).parents[1] / "stored" / "0.1" / "run", tmp_path / "run")
    page = visit(serve(run).url)
    expect(page.locator("#tally")).to_contain_text("1 of")
    expect(page.locator(".meter").first).to_contain_text("Wholly right")
    expect(page.locator(".chance")).to_have_count(0)
    expect(page.locator(".legend")).to_have_text("WeakTop tile")
    accept(page)
    expect(page.locator("#tally")).to_contain_text("2 of")


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (768, 1024)])
def test_a_small_screen_shows_the_legend_the_grades_and_the_list(reviewers, width, height):
    page, _ = reviewers
    page.set_viewport_size({"width": width, "height": height})
    for part in (".legend", ".value:has-text('Grade group') b", "#actions button:last-child", "#reviewer"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("#view")).to_have_class("whole")
    page.keyboard.press("/")
    go_to(page, "core.tiff")
    correct(page)
    expect(page.get_by_role("radiogroup", name="Secondary Gleason pattern")).to_be_in_viewport(ratio=1)


def test_a_slide_that_is_opening_says_so(server, visit):
    page, release = visit_slowly(visit, server, "tissue?*")
    expect(page.get_by_text("Opening the slide")).to_be_visible()
    expect(page.get_by_role("button", name="Accept", exact=True)).to_be_disabled()
    release()
    expect(page.get_by_text("Opening the slide")).to_be_hidden()
