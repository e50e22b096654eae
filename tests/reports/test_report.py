"""`parse`, `render` and `Report` as a notebook uses them."""

import pytest

from slidescribe import SlidescribeError
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render
from slidescribe.reports.report import Detail, Finding, Report


def test_parse_and_render_need_no_other_argument():
    parsed = parse("COLON, BIOPSY: tubular adenoma, low grade")
    assert (parsed.organ, parsed.procedure, parsed.findings[0].term) == ("Colon", "biopsy", "tubular adenoma")
    assert render(parsed) == render(parsed.report) == "Colon, biopsy;\n  Tubular adenoma with low grade dysplasia"


def test_every_specimen_is_rendered():
    parsed = parse("A. Colon, biopsy: Adenoma, 3 mm.\nB. Stomach, biopsy: Adenocarcinoma.")
    again = parse(render(parsed))
    assert [(one.part, one.report) for one in again.specimens] == [(one.part, one.report) for one in parsed.specimens]
    assert "size: (A) 3 mm" in render(parsed)


def test_a_vocabulary_is_given_as_a_file_and_read_again_once_changed(tmp_path):
    path = tmp_path / "ours.toml"
    for name in ("vorloma", "zorboma"):
        path.write_text(f'[[term]]\nname = "{name}"\nseverity = "benign"')
        assert render(parse(f"Colon, biopsy: {name}", path), path).endswith(name.capitalize())
        assert parse(name, path).findings == (Finding(name),)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: parse(float("nan")), "one report's text, not float"),
        (lambda: render("Colon, biopsy"), "takes a Report, not str"),
        (lambda: render(Report(None, None, (Finding("adenoma", (("size", 3),)),))), "no attribute 'size'"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(SlidescribeError, match=message):
        call()


def test_a_report_prints_short():
    report = parse("Left colon, biopsy: Adenocarcinoma, well differentiated, no LVI").report
    assert repr(report) == (
        "<Report: Colon, biopsy; adenocarcinoma (differentiation=well, no evidence of lymphovascular invasion); "
        "details: 1>"
    )


def test_text_stays_text_in_a_notebook():
    tag = "<img src=x>"
    report = Report(
        tag, tag, (Finding(tag, ((tag, tag),)),), unrecognised=(tag,), doubt=tag, details=(Detail(tag, tag),)
    )
    assert report._repr_html_().count("&lt;img src=x&gt;") == 9
    assert "<img" not in report._repr_html_() + parse(f"A. Colon: {tag} adenoma\nB. Colon: {tag}")._repr_html_()
