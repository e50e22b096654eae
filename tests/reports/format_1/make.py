"""Wrote this folder with Slidescribe 0.1. Its files are never rewritten: they stand for what users have stored."""

import json
from dataclasses import asdict
from pathlib import Path

from slidescribe.reports.learning import learn_vocabulary
from slidescribe.reports.rendering import render

from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary

TEXTS = [
    "KIDNEY, BIOPSY:\n- ccRCC, nucleolar grade 2.",
    "KIDNEY, BIOPSY:\n- Vorlic nodule.",
    "SKIN, BIOPSY:\n- Blue nevus.",
    "COLON, BIOPSY:\n- Tubular adenoma, low grade.",
    "PROSTATE, BIOPSY:\n- Prostatic adenocarcinoma, Gleason 3+4=7.",
    "STOMACH, BIOPSY:\n- Chronic gastritis with erosion.",
    "LUNG, BIOPSY:\n- Negative for malignancy.",
]

folder = Path(__file__).parent
cases = [(patient, text) for text in TEXTS for patient in "abc"]
vocabulary = learn_vocabulary(load_vocabulary(folder / "ours.toml"), cases).vocabulary
(folder / "vocabulary.json").write_text(vocabulary.to_json(), encoding="utf-8")
read = []
for text in TEXTS:
    report = parse(text, vocabulary).report
    findings = [asdict(finding) for finding in report.findings]
    read.append({"text": text, "organ": report.organ, "findings": findings, "rendered": render(report, vocabulary)})
(folder / "read.json").write_text(json.dumps(read, indent=1) + "\n", encoding="utf-8")
