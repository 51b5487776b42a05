"""Tables to paste into a paper."""

import re
from collections.abc import Sequence
from dataclasses import replace

from find_hf.errors import UsageError, one_line

from ..run.header import slug
from .document import MISSING, Section, Table, Value
from .wording import UNITS

_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"×": r"$\times$", "σ": r"$\sigma$", "ε": r"$\varepsilon$", "²": r"\textsuperscript{2}", "–": "--"}
)


def escape(text: str) -> str:
    return one_line(text).translate(_ESCAPES)


def _value(value: Value, intervals: bool) -> str:
    if value.number is None:
        return rf"\textit{{{escape(value.text)}}}" if value.control else escape(value.text)
    figure, interval = (escape(part).replace("-", "$-$") for part in value.parts)
    figure = rf"\textbf{{{figure}}}" if value.best else figure
    return rf"{figure} {{\scriptsize {interval}}}" if interval and intervals else figure


def _with_training(table: Table) -> Table:
    """A table in a paper stands alone, so it says what each detector trained on."""
    if "Trained on" in table.columns:
        return table
    rows = [[*row, Value(row[0].trained_on or MISSING.text)] for row in table.rows]
    return replace(table, columns=[*table.columns, "Trained on"], rows=rows)


def _table(section: Section, table: Table, label: str, intervals: bool) -> str:
    columns = "".join("r" if table.is_numeric(column) else "l" for column in range(len(table.columns)))
    rows = [
        r"\midrule " * any(value.control for value in row) + " & ".join(_value(v, intervals) for v in row) + r" \\"
        for row in table.rows
    ]
    note = section.note if intervals else section.note.replace(UNITS, "Figures are percentages.")
    bold = " The best of each column is in bold." * any(value.best for row in table.rows for value in row)
    caption = escape(f"{table.title}. {section.title}. {note} {table.note}".strip() + bold)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(map(escape, table.columns)) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def to_latex(sections: Sequence[Section], label: str | None = None, intervals: bool = True) -> str:
    """Several tables get their number after the label."""
    if label is not None and not re.fullmatch(r"[\w:.\-/]+", label, re.ASCII):
        raise UsageError("A label may hold only letters, digits and the signs : . - _ /")
    tables = [(section, _with_training(table)) for section in sections for table in section.tables]
    parts = []
    for index, (section, table) in enumerate(tables, start=1):
        own = (label or f"tab:{slug(table.title)}") + f"-{index}" * (len(tables) > 1)
        parts.append(_table(section, table, own, intervals))
    return "% Needs the packages booktabs and graphicx.\n\n" + "\n\n".join(parts) + "\n"
