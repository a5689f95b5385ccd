"""`wearwire reproduce`: each paper's claims beside its protocol and the honest one."""

from pathlib import Path
from typing import Any

import click

from wearwire.api.checks import check_range
from wearwire.api.results import Section
from wearwire.cli.evaluate import folds_option, jobs_option, tables_option
from wearwire.cli.options import FOLDER, NEW_FOLDER, json_option, seed_option
from wearwire.cli.output import emit, note, progress_bar
from wearwire.cli.train import budget_option

PAPERS = ("bfo-cnn-gru", "sos-kelm", "mrmr-mcs-svm", "deep-os-elm", "ensvm")


@click.command()
@click.argument("paper", type=click.Choice(PAPERS), required=False)
@click.option(
    "--data-dir",
    type=FOLDER,
    required=True,
    help="The folder with the data files. Each one that it lacks is named, with its publisher.",
)
@folds_option
@budget_option
@click.option(
    "--cache",
    type=NEW_FOLDER,
    help="Finished runs are kept here, so that an interrupted command resumes. Default: "
    "`reproduce` in the user's cache folder, or in WEARWIRE_CACHE.",
)
@tables_option
@jobs_option
@seed_option
@json_option
def command(
    paper: str | None, data_dir: Path, cache: Path | None, tables: Path | None, **chosen: Any
) -> None:
    """Set a paper's tables, or those of all five, beside what can be measured.

    Each figure stands three times: as claimed, as measured under the paper's own protocol, which
    may leak, and as measured under the protocol of `evaluate`.
    """
    from wearwire.evaluation.papers.reproduction import Reproduction
    from wearwire.evaluation.papers.run_cache import RunCache
    from wearwire.evaluation.result_tables import write_tables
    from wearwire.tables.named import cache_folder

    as_json = chosen.pop("as_json")
    for name, value in chosen.items():
        check_range(name, value)
    cache = cache or cache_folder() / "reproduce"
    reproduction = Reproduction(data_dir, RunCache(cache), **chosen)
    with progress_bar("models") as progress:
        reproduction.run([paper] if paper else list(PAPERS), progress)
    if resumed := reproduction.run_cache.resumed:
        note(f"{resumed} finished runs were read from {cache}")
    for missing in reproduction.skipped:
        note(f"Skipped {missing['file']}, which is not in {data_dir}. Source: {missing['from']}")
    sheets = reproduction.tables()
    if tables:
        write_tables(sheets, tables)
    text = "\n\n".join(str(Section(t.header, t.cells, t.title, t.note)) for t in sheets)
    emit(reproduction.to_dict(), as_json, text)
