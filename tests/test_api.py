"""The package as a notebook uses it."""

import json
import re
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import slidescribe
from slidescribe import SlidescribeError

ROOT = Path(__file__).parents[1]
TEXTS = {"007": "Lung, biopsy; Small cell carcinoma", "8": "Colon, biopsy; <b>Hyperplastic polyp", "9": None}
FRAME = pd.DataFrame({"id": ["007", 8.0, 9], "report": [*TEXTS.values()]})


@pytest.mark.parametrize(
    "table",
    [
        TEXTS,
        [{"ID": id, "Report": text or np.nan} for id, text in TEXTS.items()],
        {"id": [*TEXTS], "report": [*TEXTS.values()]},
        {id: {"report": text} for id, text in TEXTS.items()},
        FRAME,
        FRAME.astype({"report": "string"}).set_index("id"),
        FRAME.set_index("id")["report"],
        FRAME.assign(batch=1).set_index(["batch", "id"]),
        FRAME.to_dict(),
        list(FRAME[["report", "id"]].itertuples(index=False)),
    ],
)
def test_a_table_in_memory_reads_as_its_file_does(table, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps([{"id": id, "report": text} for id, text in TEXTS.items()]))
    assert slidescribe.lint(table).to_dataframe().equals(slidescribe.lint(tmp_path / "r.json").to_dataframe())


def test_a_fault_in_such_a_table_is_named_by_its_argument():
    with pytest.raises(SlidescribeError, match="<reports> has no column 'report'"):
        slidescribe.lint(FRAME.rename(columns={"report": "words"}))
    with pytest.raises(SlidescribeError, match="`reports` differ in length"):
        slidescribe.lint({"id": ["a", "b"], "report": ["x"]})
    with pytest.raises(SlidescribeError, match="`reports` has two columns named 'report'"):
        slidescribe.lint(FRAME[["id", "report", "report"]])


def test_one_record_is_a_table_of_one_row():
    assert [row["id"] for row in slidescribe.lint({"id": "a", "report": TEXTS["007"]}).rows()] == ["a"]


def test_every_argument_that_takes_a_table_takes_one_in_memory(tmp_path):
    wrong = dict.fromkeys(TEXTS, "Lung, biopsy; No tumor present")
    patients = pd.DataFrame({"id": [*TEXTS], "patient": ["a", "a", "b"]})
    scores = slidescribe.score(FRAME, [FRAME.to_dict("records"), wrong], cases=patients, exclude=["8"])
    assert scores.to_dataframe()[["name", "cases", "exact"]].values.tolist() == [
        ["<predictions 1>", 1, 1],
        ["<predictions 2>", 1, 0],
    ]
    assert scores[0].to_dataframe()[["id", "patient"]].values.tolist() == [["007", "a"]]
    slidescribe.export(TEXTS, tmp_path / "out.csv", to="csv")
    with pytest.raises(SlidescribeError, match="another source"):
        slidescribe.export(wrong, tmp_path / "out.csv", to="csv")


def test_results_show_users_text_as_text():
    html = slidescribe.lint(TEXTS)._repr_html_()
    assert "&lt;b&gt;Hyperplastic" in html
    assert "<b>" not in html


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("<table" in data.get("text/html", "") for data in shown) >= 5


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in slidescribe.__all__ if not re.search(rf"`{name}\b", page)] == []
    assert all(getattr(slidescribe, name) for name in slidescribe.__all__)
