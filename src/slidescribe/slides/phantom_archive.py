"""The phantoms as a laboratory keeps them: a row an accession, in prose, and slides named by part, block and level."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.files import read_text
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render
from slidescribe.slides.phantoms import write_phantom_cohort

_MOST_PARTS = {"Prostate": 6, "Colon": 2, "Lung": 1}
_PROSE = "Clinical history: Rule out carcinoma.\n\nFINAL DIAGNOSIS:\n{}\n\nElectronically signed by Dr Phantom"


def write_phantom_archive(slides: Path, export: Path, new_slides: Path, new_export: Path) -> None:
    drawn = write_phantom_cohort(slides.with_name(".phantoms"))
    number = 1000
    for source, reports, folder, table in (
        (drawn.train, drawn.train_reports, slides, export),
        (drawn.test, drawn.test_reports, new_slides, new_export),
    ):
        folder.mkdir(exist_ok=True)
        rows = []
        for parts in _accessions(reports):
            accession, texts = f"S24-{(number := number + 1):05}", []
            for letter, (name, text) in zip(ascii_uppercase, parts, strict=False):
                (source / name).replace(folder / f"{accession}_{letter}1_L1.tiff")
                texts.append(f"{letter}. {render(parse(text), style='cap')}")
            rows.append([accession, 7_000_000 + number, _PROSE.format("\n\n".join(texts))])
        write_csv(table, ["Accession", "MRN", "Final Diagnosis"], rows)
    shutil.rmtree(drawn.train.parent)


def _accessions(reports: Path) -> Iterator[list[tuple[str, str]]]:
    by_organ = defaultdict(list)
    for row in json.loads(read_text(reports)):
        by_organ[row["report"].partition(",")[0]].append((row["id"], row["report"]))
    for organ, slides in by_organ.items():
        yield from (slides[first : first + _MOST_PARTS[organ]] for first in range(0, len(slides), _MOST_PARTS[organ]))
