"""Pages that are one HTML file with no script and no request. Templates escape everything they are given."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from slidescribe.reports.report import Value
from slidescribe.reports.words import capitalised
from slidescribe.scoring.intervals import RESAMPLES
from slidescribe.scoring.scores import METRIC_LABELS, STAND_IN_METRICS


def render_template(template: str, **context: object) -> str:
    # JSON can hold half of a surrogate pair, which no file can.
    return _templates().get_template(template).render(context).encode(errors="replace").decode()


def _number(value: float | str | None, digits: int = 3) -> str:
    if isinstance(value, str):
        return value
    return "\N{EN DASH}" if value is None else f"{value:z,.{digits}f}"


def _field_value(value: Value | None) -> str:
    return "not stated" if value is None else ", ".join(value) if isinstance(value, tuple) else str(value)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("slidescribe.scoring"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "field_value": _field_value, "sentence_case": capitalised}
    templates.globals |= {"METRIC_LABELS": METRIC_LABELS, "RESAMPLES": RESAMPLES, "STAND_IN_METRICS": STAND_IN_METRICS}
    return templates
