"""Learning how the training reports are worded. No word is learned: a shared phrase may be a signature."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from slidescribe.reports.habits import habit_keys, habits_of
from slidescribe.reports.parsing import parse, reading_of
from slidescribe.reports.vocabulary import Vocabulary


def with_habits(vocabulary: Vocabulary, texts: Iterable[str]) -> Vocabulary:
    """Give a vocabulary that writes each thing as most of these reports do."""
    # Spacing is voted on last: it must not split the votes of one wording.
    votes: dict[str, dict[tuple[str, ...], Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for text, count in Counter(texts).items():
        report = parse(text, vocabulary).report
        if report.doubt:
            continue
        for subject, template in habits_of(reading_of(text, vocabulary), report, vocabulary):
            for key in habit_keys(subject, report.organ):
                votes[key][tuple(template.split())][template] += count
    habits = {
        key: max(wordings.values(), key=Counter.total).most_common(1)[0][0] for key, wordings in sorted(votes.items())
    }
    return Vocabulary(vocabulary.rows.model_copy(update={"habits": habits}))
