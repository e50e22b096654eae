"""REG 2026's annotations, in which a slide's report is the answer to one question of a chain."""

from typing import Any

from slidescribe.cases.ids import fold

CHAIN = "chain-of-thought"
_FINAL_QUESTION = "what is the final pathology report"


def as_report_row(annotation: dict[str, Any]) -> dict[str, Any]:
    """Its organ is dropped: that is an answer too, and a test would take it as known beforehand."""
    chain = annotation.get(CHAIN)
    steps = [step for step in chain if isinstance(step, dict)] if isinstance(chain, list) else []
    answers = [step.get("answer") for step in steps if fold(str(step.get("question"))).rstrip("? ") == _FINAL_QUESTION]
    text = next((answer for answer in reversed(answers) if answer and isinstance(answer, str)), "")
    others = {name: value for name, value in annotation.items() if name not in (CHAIN, "organ")}
    # The file writes a line break as a backslash and an n.
    return others | {"report": text.replace("\\n", "\n")}
