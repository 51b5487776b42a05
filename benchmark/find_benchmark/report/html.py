"""One self-contained page: sortable tables, heat maps and curves, with nothing fetched from elsewhere."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from .document import Section

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")


def _heat(accuracy: float) -> str:
    """White at chance, blue above it and orange below."""
    strength = min(abs(accuracy - 50) / 50, 1)
    return f"hsl({210 if accuracy >= 50 else 25} 75% {100 - 42 * strength:.0f}%)"


def to_html(sections: Sequence[Section]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(sections=sections, heat=_heat, colors=_COLORS) + "\n"
