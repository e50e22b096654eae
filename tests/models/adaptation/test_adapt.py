"""A model at a laboratory whose stain makes benign lung look like cancer, before and after it is adapted."""

import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import slidescribe
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.errors import SlidescribeError
from slidescribe.models.adaptation import fitting
from slidescribe.models.adaptation.local import Weighting
from slidescribe.models.adaptation.selection import most_worth_labelling
from slidescribe.models.storage import load_model
from slidescribe.runs.draft import Status
from slidescribe.runs.reviews import Reviews, Ruling, Verdict
from slidescribe.runs.run import read_run

LUNG, CANCER, BENIGN = "Lung, biopsy", "Small cell carcinoma", "No tumor present"


@pytest.fixture(scope="module")
def shared(trained, tmp_path_factory):
    """Without its private folder."""
    folder = tmp_path_factory.mktemp("shared") / "model"
    trained.model.save(folder)
    shutil.rmtree(folder.with_name("model-private"))
    return folder


@pytest.fixture(scope="module")
def elsewhere(new_lab):
    """Writes a folder of stained cases, and their reports beside it."""

    def write(first_number, findings, header=LUNG, **options):
        drawing, lab = new_lab(first_number), new_lab()
        cancer = np.random.default_rng(zlib.crc32(CANCER.encode())).normal(size=48)
        stain = 2.8 * cancer / np.linalg.norm(cancer) + 0.55 * np.random.default_rng(0).normal(size=48)
        cases = [drawing.case(header, finding, **options) for finding in findings]
        cases = [lab.stored(c.bag().features + stain, c.case.id, report=c.case.report).case for c in cases]
        reports = lab.folder.with_suffix(".csv")
        write_csv(reports, ["id", "report"], [(case.id, case.report) for case in cases])
        return lab.folder, reports

    return write


@pytest.fixture(scope="module")
def local(elsewhere):
    return elsewhere(2000, [CANCER, BENIGN] * 20)


@pytest.fixture(scope="module")
def adapted(shared, local):
    return slidescribe.adapt(*local, shared, shared.with_name("adapted"))


def findings(drafts):
    return [draft.best_guess.split("\n")[-1].strip() for draft in drafts]


def test_no_draft_of_another_laboratory_is_confident_together_or_alone(shared, local, lab, caplog):
    drafts = slidescribe.report(local[0], shared)
    assert set(findings(drafts[1::2])) != {BENIGN}
    assert all(draft.status is not Status.CONFIDENT and "slidescribe adapt" in draft.batch_warning for draft in drafts)
    assert "look like another laboratory's" in caplog.text

    model = slidescribe.load_model(shared)
    alone = [slidescribe.report(path, model)[0] for path in sorted(local[0].iterdir())[:4]]
    assert all(draft.shifted and draft.status is not Status.CONFIDENT and not draft.batch_warning for draft in alone)

    lab.cohort(20)
    assert not any(draft.batch_warning for draft in slidescribe.report(lab.folder, shared))


def test_only_the_site_that_is_shifted_is_warned_of(shared, local, lab, tmp_path):
    rows = [(bags.case.id, "Ours") for bags in lab.cohort(10)] + [(path.stem, "Theirs") for path in local[0].iterdir()]
    write_csv(tmp_path / "cases.csv", ["id", "site"], rows)
    slidescribe.report([lab.folder, local[0]], shared, tmp_path / "run", cases=tmp_path / "cases.csv")
    warned = {draft.id for draft in read_run(tmp_path / "run").drafts if draft.batch_warning}
    assert warned == {id for id, site in rows if site == "Theirs"}


def test_an_adapted_model_is_right_and_confident_on_new_local_patients(adapted, elsewhere):
    results = adapted.results
    assert results.before.right_on_cancer < 34 < 38 <= results.after.right_on_cancer
    assert "## Adaptation" in (adapted.model / "README.md").read_text(encoding="utf-8")
    drafts = slidescribe.report(elsewhere(3000, [CANCER, BENIGN] * 10)[0], adapted)
    assert findings(drafts) == [CANCER, BENIGN] * 10
    assert sum(draft.status is Status.CONFIDENT for draft in drafts) >= 10
    assert not any(draft.batch_warning or draft.trained_on for draft in drafts)


def test_confidence_that_no_held_out_draft_showed_is_announced(adapted, shared, elsewhere, tmp_path):
    few = slidescribe.adapt(*elsewhere(7000, [CANCER, BENIGN] * 14), shared, tmp_path / "new").results
    assert (few.after.confident, "can be confident, but no held-out one was" in few.caveat) == (0, True)
    assert adapted.results.after.confident and adapted.results.caveat is None


def test_it_keeps_the_diagnoses_that_the_local_cases_lack(adapted, shared, elsewhere, lab):
    breast = slidescribe.report(elsewhere(4000, ["Fibroadenoma"] * 4, "Breast, core-needle biopsy")[0], adapted)
    assert findings(breast) == ["Fibroadenoma"] * 4
    lab.cohort(10)
    before, after = (slidescribe.report(lab.folder, model) for model in (shared, adapted))
    assert [draft.best_guess for draft in before] == [draft.best_guess for draft in after]


def test_a_laboratory_that_labelled_no_cancer_does_not_teach_the_model_to_miss_them(shared, elsewhere, tmp_path):
    adapted = slidescribe.adapt(*elsewhere(5000, [BENIGN] * 40), shared, tmp_path / "new")
    assert "drafted as before: Lung with cancer." in adapted.results.caveat
    small_foci, _ = elsewhere(6000, [CANCER] * 10, tumor_tiles=3)
    assert findings(slidescribe.report(small_foci, adapted)) == [CANCER] * 10


def test_only_its_private_folder_knows_the_local_cases(adapted, local):
    assert all(draft.trained_on for draft in slidescribe.report(sorted(local[0].iterdir())[:2], adapted))
    assert not [path for path in adapted.model.rglob("*") if path.is_file() and b"case-20" in path.read_bytes()]


def test_an_adjustment_that_does_harm_is_dropped_and_a_worse_model_is_announced(shared, lab, monkeypatch):
    monkeypatch.setattr(fitting, "_WEIGHTINGS", [Weighting(model=0, features=0)])
    card = fitting.adapt_model(load_model(shared), lab.cohort(30)).model.card
    assert (card.local.is_adjusted, card.local.is_worse) == (False, False)
    assert "only recalibrated" in card.markdown()
    worse = card.local.model_copy(update={"after": card.local.after.model_copy(update={"diagnosis": 0})})
    assert "did worse" in card.model_copy(update={"local": worse}).caveats[0]


@pytest.mark.parametrize(("diagnoses", "said"), [(0, "did worse"), (5, "fewer whole reports are right")])
def test_a_loss_on_grades_alone_is_announced(adapted, diagnoses, said):
    before = adapted.results.before
    after = before.model_copy(update={"exact": before.exact - 2, "diagnosis": before.diagnosis + diagnoses})
    assert said in adapted.results.model_copy(update={"after": after}).verdict


def test_a_reviewed_run_gives_the_labels(shared, local, tmp_path):
    patients = {path.stem: {"patient": number // 3} for number, path in enumerate(sorted(local[0].iterdir()))}
    drafts = slidescribe.report(local[0], shared, tmp_path / "run", cases=patients)
    for number, draft in enumerate(drafts[:12]):
        text = f"{LUNG};\n  {(CANCER, BENIGN)[number % 2]}"
        Reviews(tmp_path / "run").add(Ruling(Verdict.CORRECTED, text, "Reviewer"), draft, "fingerprint", None)
    inputs = shutil.copytree(local[0], tmp_path / "inputs")
    shutil.copy(inputs / f"{drafts[-1].id}.h5", inputs / f"{drafts[0].id}.h5")
    adaptation = slidescribe.adapt(inputs, tmp_path / "run", shared, tmp_path / "new")
    assert (adaptation.results.after.cases, adaptation.results.patients) == (11, 4)
    assert adaptation.left_out == [(drafts[0].id, "Its slides are not those that the reviewer saw.")]


def test_what_cannot_be_adapted_on_is_named(trained, new_lab, lab, shared, local, tmp_path):
    seen, other_organ = new_lab().case(LUNG, "Carcinoid tumor"), lab.case("Stomach, biopsy", "Adenocarcinoma")
    left_out = dict(fitting.adapt_model(trained.model, [seen, other_organ, *lab.cohort(10)]).left_out)
    assert ("trained on it" in left_out[seen.case.id], "its organ" in left_out[other_organ.case.id]) == (True, True)
    one_patient = [replace(bags, case=replace(bags.case, patient="one")) for bags in lab.cohort(10)]
    with pytest.raises(SlidescribeError, match="at least 10 cases of 2 patients, and has 10 of 1"):
        fitting.adapt_model(trained.model, one_patient)
    with pytest.raises(SlidescribeError, match="folder of its own"):
        slidescribe.adapt(*local, shared, shared, overwrite=True)


def test_a_released_model_can_be_adapted(new_lab, tmp_path):
    stored = Path(__file__).parents[2] / "stored" / "0.1"
    rng, lab, model = np.random.default_rng(0), new_lab(), load_model(stored / "model")
    centre, spread = model.detector.centre, model.detector.spread
    tiles = centre + spread * (rng.standard_normal(len(centre)) + 0.2 * rng.standard_normal((12, 9, len(centre))))
    report = json.loads((stored / "run/drafts.jsonl").read_bytes().splitlines()[0])["best_guess"]
    cases = [lab.stored(own, f"local-{n}", report=report) for n, own in enumerate(tiles)]
    fitting.adapt_model(model, cases).model.save(tmp_path / "new")
    before, after = (slidescribe.report(stored / "features", one) for one in (stored / "model", tmp_path / "new"))
    assert [draft.best_guess for draft in before] == [draft.best_guess for draft in after]


def test_suggestions_cover_each_kind_of_case_before_a_second_of_any():
    rng = np.random.default_rng(0)
    kinds = np.repeat([0, 1, 2], [30, 8, 4])
    points = (5 * np.eye(3, 20)[kinds] + rng.normal(0, 0.2, (42, 20))).astype("f4")
    chosen = most_worth_labelling(points, np.zeros(42), [str(n) for n in range(42)], 50)
    assert (kinds[chosen[:3]].tolist(), sorted(chosen)) == ([0, 1, 2], list(range(42)))


def test_the_command_suggests_cases_and_prints_before_and_after(cli, shared, local, tmp_path):
    suggested = cli("suggest", local[0], "-m", shared, "--count", 5).stdout.split()
    assert len(set(suggested) & {path.stem for path in local[0].iterdir()}) == 5
    printed = cli("adapt", *local, "-m", shared, "-o", tmp_path / "new").stdout
    for words in ("Before", "After", "Cancer or not", "adjusted and recalibrated"):
        assert words in printed
