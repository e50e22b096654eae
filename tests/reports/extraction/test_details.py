"""What H&E tiles cannot show is recognised, kept word for word, and is no part of a label."""

import pytest

from slidescribe.reports.render import render

PLAIN = "Lung, biopsy: Adenocarcinoma."
DETAILED = [
    ("Left lung, biopsy: Adenocarcinoma.", "side", "Left"),
    ("Lung (right), biopsy: Adenocarcinoma.", "side", "right"),
    ("Lung, lower lobe, biopsy: Adenocarcinoma.", "subsite", "lower lobe"),
    ("Lung, biopsy: Adenocarcinoma, 14 mm.", "size", "14 mm"),
    (f"{PLAIN} Tumor size: 2.5 x 1.0 cm.", "size", "Tumor size: 2.5 x 1.0 cm"),
    ("Lung, biopsy: Adenocarcinoma, 3 of 4 cores.", "cores", "3 of 4 cores"),
    (f"{PLAIN} The margins are free of carcinoma.", "margins", "The margins are free of carcinoma"),
    (f"{PLAIN} Incompletely excised.", "margins", "Incompletely excised"),
    ("Lung, biopsy: Adenocarcinoma, pT2a.", "stage", "pT2a"),
    (f"{PLAIN} Pathologic stage: pT1 pN0.", "stage", "Pathologic stage: pT1 pN0"),
    (f"{PLAIN} TTF-1 is positive.", "stains", "TTF-1 is positive"),
    (f"{PLAIN} Ki-67: 40%.", "stains", "Ki-67: 40%"),
]


@pytest.mark.parametrize(("text", "kind", "wording"), DETAILED)
def test_a_detail_is_recognised_as_such(fields, text, kind, wording):
    assert (fields(text).details, fields(text).unrecognised) == (((kind, wording),), ())


@pytest.mark.parametrize("text", [text for text, _, _ in DETAILED])
def test_a_detail_never_reaches_a_label(vocabulary, label, text):
    assert render(label(text).report, vocabulary) == "Lung, biopsy;\n  Adenocarcinoma"


@pytest.mark.parametrize("text", [text for text, _, _ in DETAILED])
def test_a_detail_survives_rendering_and_spoils_no_match(vocabulary, fields, text):
    assert fields(render(fields(text), vocabulary)).details == fields(text).details != ()
    assert fields(text) == fields(PLAIN)
    assert hash(fields(text)) == hash(fields(PLAIN))


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("Skin, excision: Squamous cell carcinoma, not seen at the inked edges", "squamous cell carcinoma"),
        ("Skin, excision: Squamous cell carcinoma extending to the deep margin", "squamous cell carcinoma"),
        ("Skin, excision: Scar. Margins negative for melanoma", "scar"),
        ("Lung, biopsy: Adenocarcinoma, negative for p40", "adenocarcinoma"),
        ("Lung, biopsy: Adenocarcinoma, ALK negative", "adenocarcinoma"),
    ],
)
def test_what_is_said_of_a_margin_or_a_stain_is_not_said_of_the_diagnosis(taught, text, term):
    assert taught(text) == [term]


@pytest.mark.parametrize("detail", ["7 mm", "2 of 6 cores", "Ki-67 30%", "pT2", "left apex"])
def test_a_detail_neither_hides_a_grade_nor_becomes_one(label, detail):
    expected = label("Prostate, biopsy: Acinar adenocarcinoma, Gleason 4+3.").report
    assert expected.findings[0].get("grade_group") == 3
    assert label(f"Prostate, biopsy: Acinar adenocarcinoma, {detail}, Gleason 4+3.").report == expected
    assert label(f"Prostate, biopsy: Acinar adenocarcinoma, Gleason 4+3, {detail}.").report == expected


@pytest.mark.parametrize(
    ("header", "organ"),
    [
        ("Caecum", "Colon"),
        ("Gastric antrum", "Stomach"),
        ("Distal oesophagus", "Esophagus"),
        ("Gall bladder", "Gallbladder"),
    ],
)
def test_a_subsite_names_its_organ(fields, header, organ):
    report = fields(f"{header}, biopsy: Adenocarcinoma")
    assert (report.organ, report.unrecognised) == (organ, ())
