"""The speed of `score` and `leaderboard`, and how well the clinical score follows the official one.

`--official` is timed on stand-in models, against a loop over pairs with the same ones. That loop takes minutes:
`--pairs N` shortens it, which favours the loop, as fewer pairs repeat fewer texts.
"""

import argparse
import json
import random
import sys
import time
from pathlib import Path

from common import DATA, SCRATCH, SLIDESCRIBE, Results, timed

FOLDER = SCRATCH / "scoring"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def read(path: Path) -> list[dict]:
    return json.loads(path.read_bytes())


def save(name: str, reports: list[str]) -> Path:
    path = FOLDER / f"{name}.json"
    path.write_text(json.dumps([{"id": f"{number}.tiff", "report": text} for number, text in enumerate(reports)]))
    return path


def drawn(name: str, count: int) -> Path:
    """Drawing the two sides apart gives far more distinct pairs than a real system would."""
    reports = [entry["report"] for entry in read(DATA / "reg" / "train.json")]
    return save(f"{name}-{count}", random.Random(name).choices(reports, k=count))


def all_different(name: str, count: int) -> Path:
    """Each distinct text is parsed once, so this is the slow case."""
    entries = read(drawn(name, count))
    return save(f"{name}-different", [f"{entry['report']}\nBlock {name} {n}" for n, entry in enumerate(entries)])


def drafted(count: int) -> tuple[Path, Path]:
    """References from 40 sites, and a run whose drafts are as often right as they claim. One in 25 is withheld."""
    from slidescribe.cases.case import Case
    from slidescribe.reports.vocabulary import Severity, load_vocabulary
    from slidescribe.runs.draft import Draft
    from slidescribe.runs.run import ModelRef, RunOutput, RunSetup
    from slidescribe.scoring.clinical import ClinicalScorer

    rng, vocabulary, by_organ = random.Random(count), load_vocabulary(), {}
    references = [entry | {"site": f"Site {rng.randrange(40)}"} for entry in read(drawn("reference", count))]
    reading, drafts = ClinicalScorer(vocabulary).read, []
    for entry in references:
        by_organ.setdefault(reading(entry["report"]).organ_group, []).append(entry["report"])
    for entry in references:
        confidence, others = rng.betavariate(3, 1), by_organ[reading(entry["report"]).organ_group]
        guess = entry["report"] if rng.random() < confidence else rng.choice(others)
        cancer = confidence if reading(guess).reaches(Severity.IN_SITU) else 1 - confidence
        status = "out_of_scope" if rng.random() < 0.04 else "confident" if confidence > 0.9 else "uncertain"
        chances = {"confidence": round(confidence, 4), "cancer_probability": round(cancer, 4)}
        drafts.append(Draft(id=entry["id"], status=status, report=guess, best_guess=guess, **chances))
    cases, folder = {draft.id: Case(draft.id, (), draft.id) for draft in drafts}, FOLDER / f"run-{count}"
    setup = RunSetup(ModelRef(name="drawn", recipe="default", fingerprint="0"), vocabulary, cases, {})
    RunOutput.checked(folder, setup.model, cases, overwrite=True).write(setup, [(draft, None) for draft in drafts])
    (path := FOLDER / f"sites-{count}.json").write_text(json.dumps(references))
    return path, folder


def challenge(teams: int = 24, cases: int = 1000) -> Path:
    lines = ['metric = "clinical"', f"training = '{DATA / 'reg' / 'train.json'}'"]
    for phase, weight in (("one", 0.2), ("two", 0.8)):
        lines.append(f"phases.{phase} = {{ weight = {weight}, reference = '{drawn(phase, cases)}' }}")
        for team in range(teams):
            lines.append(f"teams.t{team}.{phase} = {[drawn(f'{phase}-{team}{turn}', cases).name for turn in 'ab']}")
    (FOLDER / "challenge.toml").write_text("\n".join(lines))
    return FOLDER / "challenge.toml"


def entity_ruler() -> Path:
    import spacy

    from slidescribe.reports.vocabulary import load_vocabulary

    pipeline, vocabulary = spacy.blank("en"), load_vocabulary()
    ruler = pipeline.add_pipe("entity_ruler", config={"phrase_matcher_attr": "LOWER"})
    ruler.add_patterns([{"label": "ENTITY", "pattern": name} for name in (*vocabulary.terms, *vocabulary.organs)])
    pipeline.to_disk(FOLDER / "ruler")
    return FOLDER / "ruler"


def pair_by_pair(reference: Path, prediction: Path, ruler: Path) -> float:
    """The peer: both models see both texts of every pair, one at a time. It borrows our fast ROUGE and BLEU."""
    import spacy
    import torch
    from transformers import AutoModel, AutoTokenizer

    from slidescribe.hub import fetch_model
    from slidescribe.scoring.official import TokenizedText, bleu, emb_score, key_score, ranking_score, rouge

    folder, pipeline = fetch_model(MINILM).path, spacy.load(ruler)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    scores = []
    with torch.no_grad():
        for pair in zip(read(reference), read(prediction), strict=True):
            texts = [entry["report"] for entry in pair]
            tokens = [tokenizer(text, return_tensors="pt", truncation=True, max_length=512) for text in texts]
            cosine = torch.cosine_similarity(*(model(**ids).last_hidden_state.mean(dim=1) for ids in tokens)).item()
            entities = [frozenset(e.text.lower() for e in pipeline(text).ents if len(e.text) >= 3) for text in texts]
            words = [TokenizedText.of(text) for text in texts]
            scores.append(ranking_score(rouge(*words), bleu(*words), key_score(*entities), emb_score(cosine)))
    return sum(scores) / len(scores)


def measure_default(results: Results) -> None:
    from scipy.stats import spearmanr

    import slidescribe

    pairs = read(DATA / "reg" / "official_components.json")
    [scores] = slidescribe.score(*(save(side, [pair[side] for pair in pairs]) for side in ("reference", "prediction")))
    clinical, official = [c.metrics["clinical"] for c in scores.per_case], [pair["ranking_score"] for pair in pairs]
    results.add("Spearman, clinical with official, 81 pairs", spearmanr(clinical, official).statistic, at_least=0.8)
    for count, limit_s, repeats in ((100, None, 3), (10_000, 3, 3), (100_000, 30, 1)):
        run = timed(SLIDESCRIBE, "score", drawn("reference", count), drawn("prediction", count), repeats=repeats)
        results.add(f"`score`, {count:,} pairs (s)", run.seconds, at_most=limit_s)
    run = timed(SLIDESCRIBE, "score", all_different("reference", 10_000), all_different("prediction", 10_000))
    results.add("`score`, 10,000 pairs in which no text repeats (s)", run.seconds)
    run = timed(SLIDESCRIBE, "score", *drafted(10_000), "-o", FOLDER / "results", repeats=2)
    results.add("`score -o`, a run of 10,000 cases (s)", run.seconds, at_most=10)
    files, started = (drawn("reference", 10_000), drawn("prediction", 10_000)), time.perf_counter()
    slidescribe.score(*files)
    results.add("`slidescribe.score`, 10,000 pairs (s)", time.perf_counter() - started)
    run = timed(SLIDESCRIBE, "leaderboard", challenge(), "-o", FOLDER / "board")
    results.add("`leaderboard`, 24 teams, 96 submissions of 1,000 (s)", run.seconds)


def measure_official(results: Results, count: int) -> None:
    from slidescribe.hub import fetch_model

    fetch_model(MINILM)
    files, ruler = (drawn("reference", count), drawn("prediction", count)), entity_ruler()
    ours = timed(SLIDESCRIBE, "score", *files, "--json", "--entity-model", ruler, "--embedding-model", MINILM)
    loop = timed(sys.executable, __file__, "--loop", *files, ruler)
    gap = abs(json.loads(ours.stdout)[0]["stand_in_score"] - float(loop.stdout))
    results.add(f"`score --official` on stand-ins, {count:,} pairs (s)", ours.seconds)
    results.add("A loop over the same pairs (s)", loop.seconds)
    results.add("Times as fast as the loop", loop.seconds / ours.seconds, at_least=10)
    results.add("Gap between the two scores", gap, at_most=1e-6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10_000, help="for --official and the loop; 0 skips both")
    parser.add_argument("--loop", nargs=3, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.loop:
        print(pair_by_pair(*arguments.loop))
        sys.exit()
    FOLDER.mkdir(parents=True, exist_ok=True)
    results = Results("Scoring")
    measure_default(results)
    if arguments.pairs:
        measure_official(results, arguments.pairs)
    results.finish()
