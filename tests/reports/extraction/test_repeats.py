"""A part that was read in another report reads as it would have alone."""

import random
from dataclasses import replace

from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES
from slidescribe.reports.parsing import parse

HEADERS = ["Colon, sigmoid, biopsy", "Left apex", "Prostate, needle biopsy", "Biopsy", "Breast, mastectomy"]
FOUND = ["Tubular adenoma, 4 mm", "Adenocarcinoma, Gleason 3+4=7", "Benign", "Vorloma (see comment)", "Carcinoma"]
BEFORE = ["", "Prostate, biopsies:\n", "Specimen: stomach\n", "Patient: A. Name\nFINAL DIAGNOSIS:\n"]
AFTER = ["", "\nComment: Nottingham grade 2.", "\nClinical history: polyp\nCarcinoma", "\nGross: A. Lung, wedge."]


def test_reports_that_share_parts_read_as_without_reuse(vocabulary):
    rng, never_reusing = random.Random(0), replace(DEFAULT_STAGES)
    for _ in range(300):
        parts = (f"{part}. {rng.choice(HEADERS)}: {rng.choice(FOUND)}." for part in "ABC"[: rng.randint(1, 3)])
        text = rng.choice(BEFORE) + "\n".join(parts) + rng.choice(AFTER)
        found, alone = parse(text, vocabulary), parse(text, vocabulary, never_reusing)
        assert found == alone, text
        assert [one.report.details for one in found.specimens] == [one.report.details for one in alone.specimens]
