import re
from collections.abc import Sequence

from find_hf.errors import one_line

from .document import Section, Table


def escape(text: str) -> str:
    """Text that no Markdown renderer turns into a link, an image, markup or maths."""
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*\[\]|~$#!@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.)", r"\\\1", text)


def markdown_table(table: Table) -> str:
    """The grid alone. Figures are ours, and need no escaping."""
    rule = ["---:" if table.is_numeric(column) else "---" for column in range(len(table.columns))]
    rows = [[escape(value.text) if value.number is None else value.text for value in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [[*map(escape, table.columns)], rule, *rows])


def markdown_tables(tables: Sequence[Table]) -> str:
    blocks = [block for t in tables for block in (f"### {escape(t.title)}", markdown_table(t), escape(t.note))]
    return "\n\n".join(filter(None, blocks))


def to_markdown(sections: Sequence[Section]) -> str:
    blocks = [f"## {escape(s.title)}\n\n{escape(s.note)}\n\n{markdown_tables(s.tables)}" for s in sections]
    return "\n\n".join(blocks) + "\n"
