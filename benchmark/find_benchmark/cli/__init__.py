"""The `find-bench` command."""

import sys
from collections.abc import Sequence

from find_hf.cli import create_app, run_app

from .corpus import corpus, sample
from .leave_out import leave_out
from .publish import card, push
from .report import agreement, compare, mixture, table
from .rivals import rivals
from .run import run
from .scores import import_scores, pack
from .speed import speed

app = create_app("Evaluate generated-image detectors, and publish the leaderboard.")
for command in (run, table, compare, agreement, pack, leave_out, push, card, speed, mixture, sample, corpus, rivals):
    app.command()(command)
app.command("import")(import_scores)

_LISTS = (
    *("--model", "--name", "--trained-on", "--model-version", "--method"),
    *("--track", "--seed", "--train-on", "--test-on", "--epsilon", "--set"),
)
_SPEED_LISTS = ("--model", "--method", "--precision", "--set")


def spread_lists(arguments: Sequence[str]) -> list[str]:
    """Read `--model a b` as `--model a --model b`, which is the only form that the parser knows."""
    spread: list[str] = []
    option = ""
    for argument in arguments:
        if argument.startswith("-"):
            option = argument
        elif option in (_SPEED_LISTS if arguments[0] == "speed" else _LISTS) and spread[-1] != option:
            spread.append(option)
        spread.append(argument)
    return spread


def main() -> None:
    arguments = sys.argv[1:]
    run_app(app, "find-bench", spread_lists(arguments) if arguments[:1] in (["run"], ["speed"]) else None)
