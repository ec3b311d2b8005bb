"""A table as text, CSV, Markdown or LaTeX. Names stay text in each, and never become a formula or a command."""

import re
from collections.abc import Sequence

import pandas as pd

from challenge.options import Markup

_LATEX = {char: rf"\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be its options
    "*": "{*}",
}


def latex(text: object) -> str:
    return " ".join(str(text).translate(str.maketrans(_LATEX)).split())


def _markdown(text: object) -> str:
    return " ".join(re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", str(text)).split())


def _spreadsheet(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def as_csv(table: pd.DataFrame) -> str:
    return table.map(_spreadsheet).rename(columns=_spreadsheet).to_csv(index=False, lineterminator="\n").rstrip()


def render(table: pd.DataFrame, notes: Sequence[str], markup: Markup) -> str:
    """The first column names the rows. In CSV the notes are a last column, which keeps the file one table."""
    if markup == "csv":
        return as_csv(table.assign(protocol=" ".join(notes)))
    if markup == "markdown":
        cells = table.map(_markdown).rename(columns=_markdown)
        return "\n\n".join([cells.to_markdown(index=False, disable_numparse=True), *map(_markdown, notes)])
    if markup == "latex":
        head, *rows = (" & ".join(map(latex, row)) + r" \\" for row in [table.columns, *table.to_numpy()])
        lines = [r"\begin{table*}", r"\centering", rf"\caption{{{latex(' '.join(notes))}}}"]
        lines += [rf"\begin{{tabular}}{{l{'c' * (table.shape[1] - 1)}}}", r"\hline", head, r"\hline", *rows]
        return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table*}"])
    return "\n".join([table.set_index(table.columns[0]).rename_axis(None).to_string(), *notes])
