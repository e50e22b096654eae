"""What comes out of the printer: sheets from the page and from `export`, printed to PDF by Chromium."""

import io
import re
import unicodedata
from datetime import date

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import slidescribe
from slidescribe.runs.reviews import Reviews, Ruling, Verdict
from slidescribe.runs.run import read_run

ADENOMA = "Colon, biopsy; Tubular adenoma"
LONG = ADENOMA + "\nComment: " + "Seen with a colleague.\n" * 70


def printed(page):
    """The text of each sheet, in lower case and without spaces, which a PDF does not keep."""
    texts = (sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    return [re.sub(r"\s", "", unicodedata.normalize("NFKC", text)).lower() for text in texts]


@pytest.fixture
def print_export(browser, tmp_path):
    def export(source):
        slidescribe.export(source, tmp_path / "out.html", to="html", overwrite=True)
        with browser.new_page() as page:
            page.set_content((tmp_path / "out.html").read_text("utf-8"))
            return printed(page)

    return export


@pytest.fixture
def decided(write_cases):
    run = write_cases(*((id, ADENOMA, {}, {}) for id in ("long-1", "rejected-2", "long-3")), patient="P4471")
    first, second, third = read_run(run).drafts
    Reviews(run).add(Ruling(Verdict.CORRECTED, LONG, "Dr Ito"), first, "0123456789abcdef", None)
    Reviews(run).add(Ruling(Verdict.REJECTED, None, "Dr Ito"), second, "0123456789abcdef", None)
    Reviews(run).add(Ruling(Verdict.CORRECTED, LONG, "Dr Ito"), third, "fedcba9876543210", None)
    return run


def test_every_sheet_has_its_case_patient_stamp_and_number(decided, print_export):
    before = date.today()
    sheets = print_export(decided)
    found = [re.search(r"(long|rejected)-\d", sheet)[0] + re.search(r"page\d", sheet)[0] for sheet in sheets]
    long = [f"page{number}" for number in range(1, len(sheets) // 2 + 1)]
    assert len(long) > 1
    assert found == [*(f"long-1{page}" for page in long), "rejected-2page1", *(f"long-3{page}" for page in long)]
    for sheet in sheets:
        assert "p4471" in sheet
        assert str(before) in sheet or str(date.today()) in sheet
        assert ("reviewed" in sheet) == ("long" in sheet)
    assert all(fact in sheets[len(long) - 1] for fact in ("slidescore.tiff", "drito", "model:model(01234567)"))
    assert "anearlierone(fedcba98)" in sheets[-1]


@pytest.mark.parametrize("to", ["json", "csv"])
def test_a_rejected_case_is_stamped_so_from_an_export_and_from_an_export_of_that(decided, print_export, tmp_path, to):
    source = decided
    for name in ("first", "second"):
        slidescribe.export(source, source := tmp_path / f"{name}.{to}", to=to)
        [sheet] = [sheet for sheet in print_export(source) if "rejected-2" in sheet]
        assert (sheet.count("rejected") > sheet.count("rejected-2") + 2, "notreviewed" in sheet) == (True, False)


@pytest.mark.parametrize("to", ["json", "csv"])
def test_a_sheet_from_an_export_names_the_slides_and_the_model_that_was_reviewed(decided, print_export, tmp_path, to):
    slidescribe.export(decided, tmp_path / f"export.{to}", to=to)
    sheets = print_export(tmp_path / f"export.{to}")
    assert "".join(sheets).count("slidescore.tiff") == 3
    assert re.findall(r"model:(.*?\))", "".join(sheets)) == [*["model(01234567)"] * 2, "anearlierone(fedcba98)"]


def test_an_accession_is_shown_and_printed_whole_as_two_reviewers_decide_its_parts(write_cases, serve, visit_together):
    cancer, benign = "Prostate, biopsy; Acinar adenocarcinoma, Gleason {}", "Prostate, biopsy; No tumor present"

    def part(name, text, cancer_probability):
        facts = {"accession": "S1", "part": name, "status": "confident", "cancer_probability": cancer_probability}
        return f"S1-{name}", text, facts, {}

    parts = part("10", cancer.format("3+3"), 1), part("2", benign, 0), part("1", benign, 0)
    lone = "lone", ADENOMA, {"cancer_probability": 0}, {}
    ito, rao = visit_together(serve(write_cases(parts[0], lone, *parts[1:])).url, "S1-2")
    expect(ito.locator(".row b")).to_have_text(["S1-1", "S1-2", "S1-10", "lone"])
    expect(ito.locator(".part b")).to_have_text(["1", "2", "10"])
    expect(ito.locator(".summary")).to_contain_text(re.compile(r"in 1 of 3 parts.*grade group: 1", re.DOTALL))

    rao.keyboard.press("c")
    rao.get_by_label("Report text").fill(cancer.format("4+4"))
    rao.keyboard.press("Control+Enter")
    expect(ito.locator(".summary")).to_contain_text(re.compile(r"in 2 of 3 parts.*grade group: 4", re.DOTALL))
    expect(ito.locator(".part").nth(1)).to_contain_text("Acinar adenocarcinoma, 4+4")
    ito.locator(".part").nth(2).click()
    expect(ito.locator("h1")).to_have_text("S1-10")
    expect(ito.locator(".summary")).to_contain_text("in 2 of 3 parts")

    with ito.context.expect_page() as opened:
        ito.get_by_role("link", name="Print").click()
    expect(opened.value.locator("footer")).to_be_visible()
    [sheet] = printed(opened.value)
    assert re.search(r"part1draft.*part2reviewed.*4\+4.*drrao.*part10draft.*summary.*in2of3parts", sheet)
    assert "draft,partlyreviewed" in sheet
