"""Model cards, from a model's training record and its stored scores."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from huggingface_hub import EvalResult, EvalResultEntry, ModelCardData, eval_result_entries_to_yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from find_hf.recipes import stored_recipe
from find_hf.storage import PLOT_FILE

from ..analysis.boards import Board, build_boards
from ..analysis.cells import Cell
from ..analysis.statistics import FIGURES
from ..report.breakdowns import card_section, missed_sentences, scored_tracks
from ..report.document import Table, Value
from ..report.focus import Focus
from ..report.joining import HUB_DATA
from ..report.left_out import left_out_section
from ..report.markdown import escape, markdown_table, markdown_tables, to_markdown
from ..report.reliability import Curve, reliability_plot
from ..report.wording import earlier_training
from ..run.header import digest, slug
from ..run.variants import flat_items, short_value


@dataclass(frozen=True)
class Card:
    """`training_record` is that of these very weights, or empty. A recipe's has only `method` and `recipe`.

    `paper` is the published row that the recipe aims at.
    """

    name: str
    training_record: Mapping[str, Any]
    cells: Sequence[Cell]
    base_model: str | None = None
    license: str = "cc-by-nc-sa-4.0"
    sources: str | None = None
    calibration: Mapping[str, Any] | None = None
    left_out: Mapping[str, Any] | None = None
    notes: str = ""
    paper: Mapping[str, Any] | None = None

    @property
    def curve(self) -> Curve | None:
        return (self.calibration or {}).get("probability")

    def files(self) -> dict[str, str]:
        boards = build_boards(self.cells)
        figures = list(_figures(boards))
        plots = {}
        if self.curve and boards and (tracks := scored_tracks(Focus(boards[0]))):
            plots[PLOT_FILE] = reliability_plot(tracks, self.curve, (self.left_out or {}).get("damage"))
        files = {"README.md": self._readme(boards, figures, next(iter(plots), None)), **plots}
        for name in dict.fromkeys(slug(figure.dataset_type) for figure in figures):
            entries = [
                EvalResultEntry(
                    f.dataset_type,
                    f"{f.dataset_config}_{f.metric_type}",
                    f.metric_value,
                    f.dataset_revision,
                    notes=f.dataset_name,
                )
                for f in figures
                if slug(f.dataset_type) == name
            ]
            files[f".eval_results/{name}.yaml"] = yaml.safe_dump(eval_result_entries_to_yaml(entries), sort_keys=False)
        return files

    def _readme(self, boards: Sequence[Board], figures: list[EvalResult], plot: str | None) -> str:
        metadata = ModelCardData(
            model_name=self.name,
            license=self.license,
            base_model=self.base_model,
            library_name="transformers",
            pipeline_tag="image-classification",
            tags=["find-hf", "ai-generated-image-detection"],
            eval_results=figures or None,
        )
        recipe = stored_recipe(self.training_record["recipe"]).model_dump(mode="json") if self.training_record else {}
        settings = [[Value(key), Value(short_value(value, ", "))] for key, value in flat_items(recipe) if value]
        sections = [card_section(Focus(board), self.curve) for board in boards]
        environment = Environment(loader=PackageLoader(__package__, "."), undefined=StrictUndefined, trim_blocks=True)
        environment.filters["text"] = lambda value: escape(str(value))
        return environment.get_template("card.md").render(
            metadata=metadata.to_yaml(),
            card=self,
            record=self.training_record,
            earlier=earlier_training(self.training_record),
            recipe=recipe,
            settings=markdown_table(Table("", ["Setting", "Value"], settings)),
            headlines=[sentence for board in boards for sentence in missed_sentences(Focus(board))],
            results=[(section, markdown_tables(section.tables)) for section in sections],
            left_out=self.left_out and to_markdown([left_out_section(self.left_out)]),
            paper=self.paper,
            plot=plot,
        )


def _figures(boards: Sequence[Board]) -> Iterator[EvalResult]:
    """The Hub has one place for each figure, which the first board and detector get. Unfinished boards give none."""
    taken = set()
    for board in filter(lambda board: board.complete, boards):
        on_hub = HUB_DATA.fullmatch(board.header.data)
        data, revision = on_hub.groups() if on_hub else (board.header.data, None)
        dataset = data if on_hub else _hub_name(data)
        protocol = "-".join(["trained-on", *map(_hub_name, board.train_subsets)]) if board.train_subsets else "finished"
        origin = "official GenImage" if board.official else "not official GenImage"
        focus = Focus(board)
        for measurement in board.measurements:
            track, place = measurement.track, (dataset, protocol, measurement.track)
            if measurement.is_control or place in taken:
                continue
            taken.add(place)
            further = ["real_accuracy", "generated_accuracy", "auc"] if track in focus.tracks else []
            for metric in [focus.accuracy, *further]:
                if (figure := measurement.figure(metric, board.pooled)).known:
                    yield EvalResult(
                        task_type="image-classification",
                        dataset_type=dataset,
                        dataset_name=f"{data}, {track} ({origin})",
                        dataset_config=f"{protocol}_{track}",
                        dataset_revision=revision,
                        metric_type=metric,
                        metric_name=f"{FIGURES[metric]}, %",
                        metric_value=round(100 * figure.value, 2),
                    )


def _hub_name(text: str) -> str:
    """The Hub rejects a card unless each id in it could name a repository. A hash keeps altered names apart."""
    if re.fullmatch(r"\w+([.-]\w+)*", text, re.ASCII) and len(text) <= 96 and not text.endswith((".git", ".ipynb")):
        return text
    return f"{slug(text)}-{digest(text)[:6]}"
