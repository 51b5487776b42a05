"""Filling in the report and the upload page, which share their style, their guide and their cards."""

from pathlib import Path

from ...scoring.detector import Detector
from ...scoring.rows import escaped
from ...storage.figures import read_figures


def render(template: Path, detector: Detector, model: str, **values: object) -> str:
    """`template` may include the files beside it, and those of this folder."""
    import jinja2

    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    templates = jinja2.Environment(loader=loader, autoescape=True)
    templates.filters["percent"] = lambda share: f"{float(f'{100 * share:.2g}'):g}%"
    templates.filters["escaped"] = escaped
    return templates.get_template(template.name).render(
        model=escaped(model),
        precision=detector.runtime.precision,
        calibration=detector.runtime.config.get("calibration") or {},
        figures=detector.stored and read_figures(detector.stored),
        reads_metadata=detector.provenance_reader is not None,
        has_trust_list=bool(detector.provenance_reader and detector.provenance_reader.trust_anchors),
        **values,
    )
