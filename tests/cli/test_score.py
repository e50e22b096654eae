import csv
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import slidescribe
from slidescribe.cases.case import Case, Source
from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render_uncertain
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Draft
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup

CANCER, BENIGN = "Colon, biopsy;\n  Adenocarcinoma, well differentiated", "Colon, biopsy;\n  Hyperplastic polyp"
REFERENCES = {"a.svs": CANCER, "b.svs": CANCER, "c.svs": BENIGN, "d.svs": BENIGN}
DESIGN_KEYS = ("cases", "missing", "rouge", "bleu", "exact", "key", "emb", "ranking_score")


@pytest.fixture
def save(tmp_path):
    def write(name, reports):
        (tmp_path / name).write_text(json.dumps([{"id": id, "report": report} for id, report in reports.items()]))
        return tmp_path / name

    return write


@pytest.fixture
def reference(save):
    return save("reference.json", REFERENCES)


def save_run(folder, best_guesses, vocabulary=None, slides=None):
    cases = {id: Case(id, tuple(Source(s, Path(s)) for s in (slides or {}).get(id, [id])), id) for id in best_guesses}
    drafts = [
        Draft(
            id=id, status="uncertain", report="Not for use", best_guess=text, confidence=0.55, trained_on=id == "a.svs"
        )
        for id, text in best_guesses.items()
    ]
    setup = RunSetup(ModelRef(name="m", recipe="default", fingerprint="0"), load_vocabulary(vocabulary), cases, {})
    return RunOutput(folder).write(setup, [(draft, None) for draft in drafts]).folder


def test_a_missing_prediction_is_empty_and_an_extra_one_is_named(cli, reference, save):
    prediction = save("p.json", {"A": CANCER, "b.svs": CANCER, "c.svs": BENIGN, "stray.svs": BENIGN})
    result = cli("score", reference, prediction, "--json")
    [scores] = json.loads(result.stdout)
    assert [scores[key] for key in (*DESIGN_KEYS, "clinical")] == [4, 1, 0.75, 0.75, 0.75, None, None, None, 0.75]
    assert (scores["missing_ids"], scores["extra_ids"]) == (["d.svs"], ["stray.svs"])
    assert all(text in result.stderr for text in ("d.svs", "stray.svs"))
    assert scores["intervals"]["exact"][0] < 0.75 < scores["intervals"]["exact"][1]


def test_a_file_and_a_run_side_by_side(cli, reference, save, tmp_path):
    constant, run = save("constant.json", dict.fromkeys(REFERENCES, BENIGN)), save_run(tmp_path / "run", REFERENCES)
    result = cli("score", reference, constant, run, "--per-case", tmp_path / "cases.csv")
    rows = {line.split("  ")[0].strip(): line.split() for line in reversed(result.stdout.splitlines())}
    assert (rows["Exact"][1], rows["Exact"][5], rows["Exact"][-1]) == ("0.500", "1.000", "0.500")
    for heading in ("minus", "Sensitivity, invasive cancer", "Accuracy against coverage", "calibration error 0.450"):
        assert heading in result.stdout
    assert "trained on a.svs" in result.stderr
    with (tmp_path / "cases.csv").open(encoding="utf-8-sig", newline="") as file:
        missed, *_, drafted = csv.DictReader(file)
    assert (missed["id"], missed["clinical"], missed["missed_cancer"]) == ("a.svs", "0.0", "1")
    assert missed["wrong_fields"] == "diagnosis; differentiation"
    assert (drafted["prediction"], drafted["status"], drafted["confidence"]) == (BENIGN, "uncertain", "0.55")


def test_the_paired_test_counts_patients(reference, save, tmp_path):
    (tmp_path / "cases.csv").write_text("id,patient\na,1\nb,1\nc,2\nd,2\n")
    systems = [save("silent.json", {}), reference]
    [_, alone], [_, grouped] = (slidescribe.score(reference, systems, cases=t) for t in (None, tmp_path / "cases.csv"))
    assert alone.versus.differences["exact"].p_value == pytest.approx(2 / 2**4, abs=0.02)
    assert grouped.versus.differences["exact"].p_value == pytest.approx(2 / 2**2, abs=0.02)


def test_a_laboratorys_table_is_scored_against_a_submission(save, tmp_path):
    (tmp_path / "lab.csv").write_text(f'Slide;Text\na;"{CANCER}"\nb;"{BENIGN}"\nc;\nd;"{BENIGN}"\n')
    (tmp_path / "withdrawn.txt").write_text("b.svs\n")
    [scores] = slidescribe.score(
        tmp_path / "lab.csv",
        save("p.json", REFERENCES),
        id_column="Slide",
        report_column="Text",
        exclude=tmp_path / "withdrawn.txt",
    )
    assert (scores.cases, scores.exact, scores.extra_ids) == (2, 1, [])


def test_a_runs_case_answers_for_each_of_its_slides(reference, tmp_path):
    run = save_run(tmp_path / "run", {"one": CANCER, "two": BENIGN}, slides={"one": "ab", "two": "cd"})
    [scores] = slidescribe.score(reference, run)
    assert (scores.cases, scores.exact, scores.extra_ids) == (4, 1, [])


def test_a_runs_vocabulary_is_used_for_all_systems_where_it_reads_more(reference, save, tmp_path):
    (tmp_path / "terms.toml").write_text('term = [{ name = "zeta polyp", parent = "polyp" }]')
    own, broader = save("own.json", {"a": "Colon, biopsy; Zeta polyp"}), {"a": "Colon, biopsy; Polyp"}
    run = save_run(tmp_path / "run", broader, tmp_path / "terms.toml")
    by_file, by_run = slidescribe.score(own, [save("p.json", broader), run])
    assert by_file.clinical == by_run.clinical == pytest.approx(7.5 / 10.5)
    assert (
        slidescribe.score(reference, run)[0].signature == slidescribe.score(own, own)[0].signature != by_run.signature
    )


@pytest.mark.parametrize(
    ("reports", "message"),
    [
        ({"x": BENIGN}, r"No id in .*\(x\) is among the references"),
        ({"a": BENIGN, "a.svs": BENIGN}, "duplicate ids: a"),
    ],
)
def test_wrong_input_is_named(reference, save, reports, message):
    with pytest.raises(SlidescribeError, match=message):
        slidescribe.score(reference, save("p.json", reports))


def test_a_report_that_is_too_long_stops_no_other(save, caplog):
    endless = "polyp " * 40_000
    reference = save("r.json", REFERENCES | {"a.svs": endless})
    [scores] = slidescribe.score(reference, save("p.json", REFERENCES | {"c.svs": endless}))
    assert (scores.cases, scores.missing_ids, scores.extra_ids) == (3, ["c.svs"], [])
    assert scores.exact == pytest.approx(2 / 3)
    assert "reports that are too long, over 200,000 characters: a.svs" in caplog.text
    assert "predictions that are too long, over 200,000 characters: c.svs" in caplog.text
    with pytest.raises(SlidescribeError, match="too long"):
        slidescribe.score(save("only.json", {"a": endless}), reference)


def test_a_reference_of_several_specimens_is_scored_by_its_gravest(save, caplog):
    reference = save("r.json", {"a": "A. Colon, biopsy: Hyperplastic polyp. B. Stomach, biopsy: Adenocarcinoma."})
    answers = (save(f"{organ}.json", {"a": f"{organ}, biopsy; Adenocarcinoma"}) for organ in ("Stomach", "Colon"))
    assert [scores.exact for scores in slidescribe.score(reference, answers)] == [1, 0]
    assert "1 of 1 references have several specimens that differ" in caplog.text


def test_per_case_output_never_replaces_an_input(reference, tmp_path):
    (table := tmp_path / "cases.csv").write_text("id,patient\n")
    with pytest.raises(SlidescribeError, match="one of the inputs"):
        slidescribe.score(reference, reference, cases=table, per_case=table)
    assert table.read_text() == "id,patient\n"


@pytest.mark.skipif(find_spec("en_core_sci_lg") is not None, reason="the official entity model is installed")
def test_without_the_official_models_it_says_how_to_get_them(cli, reference):
    result = cli("score", reference, reference, "--official", code=2)
    assert "pip install --no-deps https://s3-us-west-2.amazonaws.com/ai2-s2-scispacy/" in result.stderr.splitlines()[-1]
    assert not result.stdout


def test_no_model_library_is_loaded_by_default(reference):
    program = "import sys, slidescribe; slidescribe.score(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, reference, reference], text=True).split()
    assert not {"torch", "spacy", "transformers", "huggingface_hub"} & set(loaded)


def test_a_real_teams_predictions_score_as_the_official_code_says(shared_data):
    [scores] = slidescribe.score(
        *(shared_data / "reg" / f"icl_validation_{s}.json" for s in ("reference", "prediction"))
    )
    assert (scores.rouge, scores.bleu) == pytest.approx((0.8271781691896707, 0.6151053896514942), abs=1e-12, rel=0)
    volume = scores.agreement.error["tumor_volume"]
    assert (scores.cases, round(volume.value), volume.cases) == (510, 45, 86)


def test_drafts_as_shown_are_scored_with_a_warning(reference, save, caplog):
    terms = load_vocabulary()
    shown = render_uncertain(parse(CANCER, terms).report, [], terms)
    slidescribe.score(reference, reference)
    assert "best guesses" not in caplog.text
    slidescribe.score(reference, save("shown.json", REFERENCES | {"a.svs": shown}))
    assert "Give their run to score best guesses" in caplog.text


def test_per_case_output_replaces_an_earlier_one_but_another_table_only_when_asked(cli, reference, save, tmp_path):
    (table := tmp_path / "key.csv").write_text("id,patient\n")
    with pytest.raises(SlidescribeError, match="--overwrite"):
        slidescribe.score(reference, reference, per_case=table)
    assert table.read_text() == "id,patient\n"
    cli("score", reference, reference, "--per-case", table, "--overwrite")
    slidescribe.score(reference, save("later.json", REFERENCES), per_case=table)
    assert "later.json" in table.read_text(encoding="utf-8")


def test_predictions_that_cannot_be_read_are_named_and_scored_as_they_are(reference, save, caplog):
    garbled = {
        "a.svs": "Colon, biopsy; Zebra cell carcinoma",
        "c.svs": "Colon, biopsy; Zebroma",
        "d.svs": f"{BENIGN}</s>",
    }
    [scores] = slidescribe.score(reference, save("p.json", REFERENCES | garbled))
    [warning] = [message for message in caplog.messages if "outside the vocabulary" in message]
    assert all(text in warning for text in ("2 of 4 predictions of", "p.json", "a.svs, c.svs."))
    assert scores.rouge < 1
    assert "p.json', cases=4, missing=0, clinical=0." in repr(scores)
