"""How much of the REG report language is understood, and how fast: `python benchmarks/lint.py`."""

import json
import tempfile
from pathlib import Path

from common import DATA, SLIDESCRIBE, Results, timed

from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render
from slidescribe.reports.templates import with_templates
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary

TRAIN = DATA / "reg" / "train.json"
ALL_DIFFERENT = 10_000


def linted(path: Path, repeats: int = 3) -> tuple[float, list[dict]]:
    timing = timed(SLIDESCRIBE, "lint", path, "--json", repeats=repeats, codes=(0, 1))
    return timing.seconds, json.loads(timing.stdout)


def having(kind: str, rows: list[dict]) -> int:
    return sum(any(problem["kind"] == kind for problem in row["problems"]) for row in rows)


def percent_word_for_word(texts: list[str], vocabulary: Vocabulary) -> float:
    same = sum(render(parse(text, vocabulary).report, vocabulary).split() == text.split() for text in texts)
    return 100 * same / len(texts)


def main() -> None:
    results = Results("The report language")
    seconds, rows = linted(TRAIN)
    results.add("lint --json of train.json, start-up included (s)", seconds, at_most=2)
    results.add(
        "reports with no unrecognised text", len(rows) - having("unrecognised", rows), at_least=0.995 * len(rows)
    )
    results.add("contradictions in train.json", having("contradiction", rows), at_least=6, at_most=6)
    _, predicted = linted(DATA / "reg" / "icl_phase2.json")
    results.add("contradictions in icl_phase2.json", having("contradiction", predicted), at_least=11, at_most=11)

    texts, vocabulary = [row["report"] for row in json.loads(TRAIN.read_bytes())], load_vocabulary()
    kept = sum(
        parse(row["text"], vocabulary).report == parse(text, vocabulary).report
        for row, text in zip(rows, texts, strict=True)
    )
    results.add("reports whose rendering parses to the same fields", kept, at_least=len(texts))
    results.add("rendered word for word, by default (%)", percent_word_for_word(texts, vocabulary))
    learned = with_templates(vocabulary, texts)
    results.add("rendered word for word, after learning from them (%)", percent_word_for_word(texts, learned))

    # Real reports repeat, and each distinct text is parsed once. These do not.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "different.json")
        different = [{"id": str(n), "report": f"{texts[n % len(texts)]}\nBlock {n}"} for n in range(ALL_DIFFERENT)]
        path.write_text(json.dumps(different))
        results.add(f"lint --json of {ALL_DIFFERENT:,} reports, all different (s)", linted(path, repeats=1)[0])
    results.finish()


if __name__ == "__main__":
    main()
