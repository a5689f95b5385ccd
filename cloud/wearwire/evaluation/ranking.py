"""Methods ranked by AUC: the difference within every pair, and the conclusion in a sentence."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from wearwire.evaluation.bootstrap import BootstrapScores, Estimate
from wearwire.evaluation.result_tables import NEGLIGIBLE, Cell, ResultTable, spell


def ranked(scores: Mapping[str, BootstrapScores]) -> list[str]:
    """The methods that have an AUC, the highest first."""
    aucs = {name: own.values["auc"] for name, own in scores.items()}
    return sorted((name for name in aucs if not math.isnan(aucs[name])), key=lambda n: -aucs[n])


def is_shown(difference: Estimate) -> bool:
    """Whether the whole interval lies above 0."""
    return difference.low > NEGLIGIBLE


def pairs_table(scores: Mapping[str, BootstrapScores], measure: str) -> ResultTable:
    """Every pair once. `measure` is the AUC's title."""
    rows: list[list[Cell]] = []
    for higher, lower in combinations(ranked(scores), 2):
        difference = scores[higher].auc_minus(scores[lower])
        rows.append([higher, lower, difference, "yes" if is_shown(difference) else "no"])
    note = (
        "A difference is shown where its paired 95% interval lies above 0. The intervals are not "
        "widened for the number of pairs."
    )
    header = ["method", "against", f"difference in {measure}", "shown"]
    return ResultTable("differences", "Every pair", header, rows, note)


def conclusion(scores: Mapping[str, BootstrapScores], measure: str) -> str:
    """Which method is best, and over which others that is shown."""
    order = ranked(scores)
    if not order:
        return f"The {measure} is undefined: no fold tested more than one class."
    best, *others = order
    leads = {name: scores[best].auc_minus(scores[name]) for name in others}
    figure = spell(scores[best]["auc"])
    tied = [name for name in others if leads[name].value <= NEGLIGIBLE]
    close = [name for name in others if name not in tied and not is_shown(leads[name])]
    beaten = [name for name in others if name not in (*tied, *close)]
    if "majority" in (best, *tied, *close):
        return (
            f"No method is shown to do better than chance: the highest {measure} is {figure}, "
            f"by {best}."
        )
    verb = "share" if tied else "has"
    opening = f"{_listed([best, *tied], 'and')} {verb} the highest {measure}, {figure}"
    lead = "the lead" if tied else "its lead"
    if close and beaten:
        shown = _listed(beaten, "and")
        return f"{opening}; {lead} is shown over {shown}, but not over {_listed(close, 'or')}."
    if close:
        return f"{opening}, but {lead} is not shown over {_listed(close, 'or')}."
    return f"{opening}, and {lead} is shown over every other method." if beaten else f"{opening}."


def _listed(names: Sequence[str], last: str) -> str:
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else names[0]
