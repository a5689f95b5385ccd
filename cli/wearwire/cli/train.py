"""`wearwire train`."""

import ast
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option, seed_option
from wearwire.cli.output import cell, emit, note, progress_bar
from wearwire.models.methods import DEFAULT_METHOD, METHODS
from wearwire.wire.errors import DataError

if TYPE_CHECKING:
    from wearwire.models.dataset import Dataset
    from wearwire.models.training import Trained
    from wearwire.tables import DataOptions


def _parse_settings(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"it takes NAME=VALUE, as in C=10, not {pair!r}")
        try:
            spelled = {"true": "True", "false": "False", "null": "None"}.get(text, text)
            settings[name] = ast.literal_eval(spelled)
        except (ValueError, SyntaxError):
            settings[name] = text
    return settings


settings_option = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="Fix one of the method's settings, which is then not searched. Repeatable.",
)


def check_out(out: Path, *sources: str | Path, option: str = "--out") -> None:
    """Refuse, before any work is done, a place that cannot or should not be written."""
    if not out.parent.is_dir():
        raise DataError(f"{option} {out}: there is no folder {out.parent}")
    if not os.access(out.parent, os.W_OK):
        raise DataError(f"{option} {out}: the folder {out.parent} cannot be written to")
    if out.exists() and any(Path(source).exists() and out.samefile(source) for source in sources):
        raise DataError(f"{option} {out} would overwrite an input; name another file")


@click.command()
@data_options
@click.option(
    "--out",
    metavar="MODEL",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option("--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD)
@click.option(
    "--budget",
    type=click.IntRange(1, 100_000),
    help="How many settings the search may try. Each method has its own default.",
)
@settings_option
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to spread the work over.")
@click.option(
    "--require",
    "required",
    metavar="RULE",
    multiple=True,
    help="Such as 'sensitivity>=0.9'. A quarter of the data is held out, and unless it meets "
    "every rule nothing is saved and the exit code is 1. Repeatable.",
)
@click.option(
    "--tries", type=click.IntRange(1, 100), default=3, help="The most models that --require trains."
)
@seed_option
@json_option
def command(
    data: str,
    options: "DataOptions",
    out: Path,
    method: str,
    budget: int | None,
    settings: dict[str, Any],
    scheduler: str | None,
    required: tuple[str, ...],
    tries: int,
    seed: int,
    as_json: bool,
) -> None:
    """Tune a method on DATA, fit it, calibrate its risks and save the model."""
    from wearwire.models import model_file, training
    from wearwire.models.dataset import Dataset

    started = time.perf_counter()
    check_out(out, data)
    if required:
        from wearwire.evaluation.acceptance import Requirement, accept

        requirements = [Requirement.parse(rule) for rule in required]
    dataset = Dataset.of(load(data, options, need_label=True).read())

    def attempt(rows: "Dataset", seed: int) -> "Trained":
        with progress_bar(method) as progress:
            rest = {"progress": progress, "scheduler": scheduler, "settings": dict(settings)}
            return training.run(training.plan(rows, method, seed, budget, **rest))

    verdict = accept(dataset, requirements, attempt, tries, seed) if required else None
    model = (verdict or attempt(dataset, seed)).model
    for line in model.notes:
        note(cell(line))
    saved = not (verdict and verdict.missed)
    if saved:
        model_file.save(model, out)

    result: dict[str, Any] = {
        "method": method,
        "rows": model.rows,
        "seconds": time.perf_counter() - started,
        "model": str(out) if saved else None,
        "positive": None if model.positive is None else model.classes[model.positive],
        "threshold": model.threshold,
    }
    if as_json:
        result |= {"classes": model.classes, "history": model.history, "notes": model.notes}
    if verdict:
        result |= {"accepted": saved, "tries": verdict.tries, "held_out_rows": verdict.rows}
        shown = ["auc", "sensitivity", "specificity", *(rule.name for rule in requirements)]
        result |= {f"held_out_{name}": verdict.measures[name] for name in shown}
    emit(result, as_json)
    if verdict and verdict.missed:
        missed = (f"{rule} ({cell(verdict.measures[rule.name])})" for rule in verdict.missed)
        raise click.ClickException(f"no model was saved: held-out rows miss {', '.join(missed)}")
