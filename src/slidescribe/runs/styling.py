"""Drafts in the style that their model or run carries. A best guess stays in REG's form, for submissions."""

from slidescribe.reports.render import restyled
from slidescribe.reports.styles.loading import style_of
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft


def shown_best_guess(draft: Draft, vocabulary: Vocabulary) -> str | None:
    """The text that a reviewer is offered, and signs by accepting. A withheld draft has none."""
    if draft.is_withheld or not draft.best_guess:
        return None
    return restyled(draft.best_guess, vocabulary, style_of(vocabulary)) if vocabulary.rows.style else draft.best_guess


def in_style(draft: Draft, vocabulary: Vocabulary) -> Draft:
    if not vocabulary.rows.style:
        return draft
    style = style_of(vocabulary)
    listed = {
        name: tuple(one.model_copy(update={"report": restyled(one.report, vocabulary, style)}) for one in others)
        for name, others in (("alternatives", draft.alternatives), ("similar_cases", draft.similar_cases))
    }
    return draft.model_copy(update={"report": restyled(draft.report, vocabulary, style), **listed})
