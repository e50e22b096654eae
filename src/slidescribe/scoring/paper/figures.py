"""Figures for print, as SVG: about one journal column wide, in colours that colour-blind readers tell apart."""

import io
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib import figure, rcsetup, style
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from slidescribe.reports.vocabulary import Attribute
from slidescribe.scoring.confusion import ConfusionMatrix
from slidescribe.scoring.intervals import Estimate
from slidescribe.scoring.roc import Roc
from slidescribe.scoring.scores import Scores

_FONT_PT, _PLOT_PT, _MARGIN_PT = 8, 190, 8
_SMALLEST_CELL_PT, _LARGEST_CELL_PT = 13, 26
_SMALLEST_DOT_PT2 = 3
_TICKS_PT, _TITLE_PT, _LEGEND_LINE_PT = 22, 14, 12
_PT_AN_INCH = 72
_LONGEST_LABEL = 52
_FEWEST_JOINED = 10
_DARK_FROM = 0.55
_BOLD_WIDTH = 1.15
_OKABE_ITO = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.6, "linestyle": ":", "zorder": 0}
_STYLE = {
    "font.size": _FONT_PT,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,
    "svg.fonttype": "none",  # Text stays text, for editors and for search.
    "svg.hashsalt": "slidescribe",  # The same results make the same file.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "axes.prop_cycle": rcsetup.cycler(color=_OKABE_ITO * 3, linestyle=["-", "--", "-."] * len(_OKABE_ITO)),
}


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    svg: bytes


def draw_figures(
    results: Sequence[Scores], matrices: Mapping[str, Sequence[ConfusionMatrix]], attributes: Mapping[str, Attribute]
) -> list[Figure]:
    """Curves have a line for each run. The other figures are drawn for each system, whose `matrices` go by its name."""
    figures = []
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's fonts draw the text.
        for name, (caption, draw) in _plans(results, matrices, attributes):
            draw().figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]
            figures.append(Figure(name, caption, svg.getvalue()))
    return figures


def _plans(
    results: Sequence[Scores], matrices: Mapping[str, Sequence[ConfusionMatrix]], attributes: Mapping[str, Attribute]
) -> Iterator[tuple[str, tuple[str, Callable[[], Axes]]]]:
    runs = [scores for scores in results if scores.calibration and scores.calibration.bins]
    if any(scores.breakdowns.auroc for scores in results):
        yield "roc", ("ROC for cancer, in situ or invasive, over the drafts not withheld.", partial(_roc, results))
    if runs:
        yield (
            "reliability",
            (f"Reliability. The line joins the bins of {_FEWEST_JOINED} drafts or more.", partial(_reliability, runs)),
        )
        yield (
            "coverage",
            ("Accuracy as less confident drafts are kept. Withheld ones never are.", partial(_coverage, runs)),
        )
    for number, scores in enumerate(results, start=1):
        suffix, of = (f"-{number}", f" ({scores.name})") if len(results) > 1 else ("", "")
        for matrix in matrices[scores.name]:
            caption = f"{matrix.subject}{of}. A cell's shade is its share of the row."
            yield f"confusion-{matrix.subject}{suffix}", (caption, partial(_confusion, matrix))
        for name, points in _quantities(scores).items():
            caption = f"{scores.label(name)}{of}, over the drafts not withheld. Larger dots hold more cases."
            yield f"quantity-{name}{suffix}", (caption, partial(_agreement, attributes[name], points))


def _axes(
    size_pt: tuple[float, float], left_pt: float, below_pt: float, right_pt: float, above_pt: float = _MARGIN_PT
) -> Axes:
    """Margins are worked out beforehand: Matplotlib's layout draws each figure twice."""
    width, height = left_pt + size_pt[0] + right_pt, below_pt + size_pt[1] + above_pt
    page = figure.Figure((width / _PT_AN_INCH, height / _PT_AN_INCH))
    return page.add_axes((left_pt / width, below_pt / height, size_pt[0] / width, size_pt[1] / height))


def _width_pt(texts: Sequence[str]) -> float:
    font = FontProperties(family="DejaVu Sans", size=_FONT_PT)  # The widest that a reader may get.
    return max((text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts), default=0)


def _plot(x_label: str, y_label: str, legend: Sequence[str], limits: tuple[float, float] = (0, 1)) -> Axes:
    """A square plot, with room below it for the lines of the legend."""
    edge = _TICKS_PT + _TITLE_PT + _MARGIN_PT
    lines = [line for entry in legend for line in entry.splitlines()]
    overhang = max(_width_pt(lines) + _TICKS_PT - _PLOT_PT, 0)
    axes = _axes((_PLOT_PT, _PLOT_PT), edge, edge + _LEGEND_LINE_PT * len(lines), _MARGIN_PT + overhang)
    pad = 0.02 * (limits[1] - limits[0])
    axes.set(xlim=(limits[0] - pad, limits[1] + pad), ylim=(limits[0] - pad, limits[1] + pad))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _with_legend(axes: Axes, handles: Sequence[Any], legend: Sequence[str]) -> Axes:
    below = (0, -(_TICKS_PT + _TITLE_PT) / _PLOT_PT)
    axes.legend(handles, legend, loc="upper left", bbox_to_anchor=below, borderaxespad=0, borderpad=0)
    return axes


def _name(scores: Scores) -> str:
    """The end of a long path says more than its start."""
    name = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in scores.name)
    return name if len(name) <= _LONGEST_LABEL else f"…{name[-_LONGEST_LABEL:]}"


def _with_interval(mean: Estimate, digits: int = 2) -> str:
    interval = "" if mean.low is None else f" ({mean.low:.{digits}f} to {mean.high:.{digits}f})"
    return f"{mean.value:.{digits}f}{interval}"


def _withheld(scores: Scores) -> str:
    return f"\n{scores.withheld:,} of {scores.cases:,} withheld" if scores.withheld else ""


def _roc(results: Sequence[Scores]) -> Axes:
    runs = [(s, roc, area) for s in results if (roc := Roc.of(s.per_case)) and (area := s.breakdowns.auroc)]
    legend = [f"{_name(scores)}: AUROC {_with_interval(area)}{_withheld(scores)}" for scores, _, area in runs]
    axes, lines = _plot("1 \N{MINUS SIGN} specificity", "Sensitivity", legend), []
    for _, roc, _ in runs:
        sensitivity, specificity = roc.curve()
        lines += axes.plot([0, *(1 - specificity)], [0, *sensitivity])
    axes.plot([0, 1], [0, 1], **_GUIDE)
    return _with_legend(axes, lines, legend)


def _reliability(runs: Sequence[Scores]) -> Axes:
    measured = [(scores, scores.calibration) for scores in runs if scores.calibration]
    legend = [f"{_name(scores)}: ECE {calibration.expected_error:.3f}" for scores, calibration in measured]
    axes, lines = _plot("Mean confidence", "Share exactly right", legend), []
    for scores, calibration in measured:
        confidence, exact, cases = np.array([(b.confidence, b.exact, b.cases) for b in calibration.bins]).T
        lines += axes.plot(confidence[cases >= _FEWEST_JOINED], exact[cases >= _FEWEST_JOINED])
        areas = np.maximum(200 * cases / scores.cases, _SMALLEST_DOT_PT2)
        axes.scatter(confidence, exact, areas, lines[-1].get_color(), linewidths=0, clip_on=False)
    axes.plot([0, 1], [0, 1], **_GUIDE)
    return _with_legend(axes, lines, legend)


def _coverage(runs: Sequence[Scores]) -> Axes:
    legend = [f"{_name(scores)}{_withheld(scores)}" for scores in runs]
    axes, lines = _plot("Coverage: share of the cases kept", "Share exactly right", legend), []
    for scores in runs:
        by_confidence = defaultdict(list)
        for case in scores.per_case:
            if (draft := case.pair.draft) and not draft.is_withheld and draft.confidence is not None:
                by_confidence[draft.confidence].append(case.comparison.exact)
        steps = [by_confidence[confidence] for confidence in sorted(by_confidence, reverse=True)]
        kept, right = (np.fromiter(accumulate(map(count, steps)), float) for count in (len, sum))
        lines += axes.plot(kept / scores.cases, right / kept, marker="o", markersize=3, markevery=[-1] * bool(steps))
    return _with_legend(axes, lines, legend)


def _quantities(scores: Scores) -> dict[str, Counter[tuple[Any, Any]]]:
    """How many drafts that were not withheld have each pair of values, by quantity."""
    points = defaultdict[str, Counter[tuple[Any, Any]]](Counter)
    for comparison, cases in Counter(c.comparison for c in scores.per_case if not c.pair.is_withheld).items():
        for field in comparison.fields:
            if field.error is not None:
                points[field.name][field.reference, field.prediction] += cases
    return points


def _agreement(attribute: Attribute, points: Counter[tuple[Any, Any]]) -> Axes:
    (reported, measured), cases = np.array(list(points)).T, np.array(list(points.values()))
    error, bias = (np.average(gaps, weights=cases) for gaps in (abs(measured - reported), measured - reported))
    what = f"{attribute.label} ({attribute.unit})" if attribute.unit else attribute.label
    legend = [f"n = {cases.sum():,}, mean error {error:.1f}, bias {bias:+.1f}"]
    axes = _plot(f"Reported {what}", f"Measured {what}", legend, attribute.range)
    areas = np.maximum(cases * min(12, 120 / cases.max()), _SMALLEST_DOT_PT2)
    dots = axes.scatter(reported, measured, areas, _OKABE_ITO[0], alpha=0.6, linewidths=0, clip_on=False)
    axes.plot(attribute.range, attribute.range, **_GUIDE)
    return _with_legend(axes, [dots], legend)


def _confusion(matrix: ConfusionMatrix) -> Axes:
    counts = np.array([[matrix.counts.get((true, said), 0) for said in matrix.columns] for true in matrix.rows])
    rows, columns = ([shorten(n, _LONGEST_LABEL, placeholder="…") for n in ns] for ns in (matrix.rows, matrix.columns))
    row_pt = min(max(_PLOT_PT / len(rows), _SMALLEST_CELL_PT), _LARGEST_CELL_PT)
    column_pt = max(row_pt, _width_pt([f"{counts.max():,}"]) + 2)
    is_crowded = _width_pt(columns) > column_pt - 2
    left_pt, below_pt = _width_pt(rows) + 4, (_width_pt(columns) if is_crowded else _FONT_PT) + 4
    size_pt, edge = (column_pt * len(columns), row_pt * len(rows)), _TITLE_PT + _MARGIN_PT
    overhang = max(_BOLD_WIDTH * _width_pt([matrix.subject]) - size_pt[0], 0)
    axes = _axes(size_pt, left_pt + edge, below_pt + edge, edge + overhang, edge)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.pcolormesh(0.06 + 0.94 * shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
    axes.set(xlim=(0, len(columns)), ylim=(len(rows), 0))
    axes.set_axis_off()  # Ticks are slow to draw, and only their labels are wanted.
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > _DARK_FROM else "black"
        axes.text(column + 0.5, row + 0.5, f"{counts[row, column]:,}", ha="center", va="center", color=colour)
    for row, label in enumerate(rows):
        axes.text(-4 / column_pt, row + 0.5, label, ha="right", va="center")
    for column, label in enumerate(columns):
        rotation = 90 if is_crowded and len(label) > 1 else 0
        axes.text(column + 0.5, len(rows) + 4 / row_pt, label, ha="center", va="top", rotation=rotation)
    axes.text(0, -6 / row_pt, matrix.subject, weight="bold")
    axes.text(-(left_pt + _FONT_PT) / column_pt, len(rows) / 2, "Reference", ha="center", va="center", rotation=90)
    axes.text(len(columns) / 2, len(rows) + (below_pt + _TITLE_PT) / row_pt, "Prediction", ha="center")
    return axes
