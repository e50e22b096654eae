"""The folder that `score` writes: one page, and its tables and figures as files of their own."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, write_text
from slidescribe.outputs import OutputFiles
from slidescribe.reports.vocabulary import Attribute
from slidescribe.scoring.confusion import diagnosis_matrices, grade_matrices
from slidescribe.scoring.paper.tables import HEADINGS, figure_tables, result_tables
from slidescribe.scoring.scores import Scores

PAGE = "results.html"
_TABLES, _FIGURES = "tables", "figures"
_SHOWN_ROWS = 200


def results_files(folder: Path, overwrite: bool, inputs: Sequence[PathLike | None]) -> OutputFiles:
    """Check, before any work, that results may be written to the folder."""
    if file := next((path for path in (folder, folder / _TABLES, folder / _FIGURES) if path.is_file()), None):
        raise SlidescribeError(f"{file} is a file, where a folder of results goes. Choose another name for the output.")
    files = OutputFiles(folder, ["results"], overwrite, inputs)
    files.check(PAGE)
    return files


def write_results(results: Sequence[Scores], attributes: Mapping[str, Attribute], files: OutputFiles) -> None:
    """`attributes` are the grades to draw, and the quantities. What earlier results left unedited is removed."""
    # Neither Matplotlib nor Jinja is worth loading for a score alone.
    from slidescribe.scoring.pages import render_template
    from slidescribe.scoring.paper.figures import draw_figures

    results = _with_short_names(results)
    matrices = {s.name: [*diagnosis_matrices(s.per_case), *grade_matrices(s.per_case, attributes)] for s in results}
    shown = result_tables(results)
    tables = {f"{_TABLES}/{table.name}.csv": table for table in (*shown, *figure_tables(results, matrices))}
    figures = {f"{_FIGURES}/{_slug(one.name)}.svg": one for one in draw_figures(results, matrices, attributes)}
    files.check(*tables, *figures)
    for name, table in tables.items():
        with files.writing(name) as path:
            table.write(path)
    for name, figure in figures.items():
        with files.writing(name) as path:
            path.write_bytes(figure.svg)
    page = render_template(
        "results.html",
        title="Results",
        metric=list(results[0].means)[-1],
        results=results,
        tables=shown,
        figures=[(name, figure.caption, b64encode(figure.svg).decode()) for name, figure in figures.items()],
        HEADINGS=HEADINGS,
        SHOWN_ROWS=_SHOWN_ROWS,
    )
    with files.writing(PAGE) as path:
        write_text(path, page)
    for path in (*files.folder.glob(f"{_TABLES}/*.csv"), *files.folder.glob(f"{_FIGURES}/*.svg")):
        name = f"{path.parent.name}/{path.name}"
        if name not in tables and name not in figures and path.stat().st_size and not files.loss(name):
            path.unlink()


def _with_short_names(results: Sequence[Scores]) -> list[Scores]:
    """These go into print, so a path loses the folders that all systems share."""
    paths = {scores.name: Path(scores.name).absolute().parts for scores in results}
    levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names = {name: Path(*parts[shared:]).as_posix() for name, parts in paths.items()}
    return [
        replace(one, name=names[one.name], versus=one.versus and replace(one.versus, name=names[one.versus.name]))
        for one in results
    ]


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold())
