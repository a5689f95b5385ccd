"""Checks on options, made once for Python callers and the commands, before any slow work."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from inspect import signature
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from wearwire.wire.errors import DataError
from wearwire.wire.time_units import hourly

P = ParamSpec("P")
T = TypeVar("T")

# Each numeric parameter's lowest and highest value. Where those are whole numbers, so is it.
RANGES: dict[str, tuple[float, float]] = {
    "batch_rows": (1, 10**9),
    "batches": (1, 10**9),
    "battery_mah": (1e-3, 1e9),
    "budget": (1, 100_000),
    "folds": (2, 1000),
    "jobs": (1, 10_000),
    "label_delay": (0.0, 1e12),
    "max_rows": (1, 10**12),
    "port": (0, 65_535),
    "rate": (1e-9, 1e9),
    "sample": (10, 10**12),
    "seed": (0, 2**32 - 1),
    "sensitivity": (1e-9, 1.0),
    "tries": (1, 100),
}
# The options whose parameter has another name.
PARAMETERS = {"--set": "settings", "--dir": "folder", "--codec": "codecs"}
# The parameters that may hold a path, where no shell has turned `~` into the home folder.
PATHS = ("source", "data", "model", "out", "path", "folder", "plot", "test")
PLOTS = (".png", ".svg", ".pdf")
# How the functions and commands that need no more than the edge extra begin.
EDGE = ("load", "score", "inspect", "compress", "tradeoff", "credentials", "replay", "label")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Checks the parameters that `RANGES` names, and tells what an error's options are in Python.

    That goes into a note, which a traceback shows and the command line does not.
    """
    parameters = signature(function)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            given = parameters.bind(*args, **kwargs)
            for name, value in given.arguments.items():
                if name in PATHS and isinstance(value, str | Path) and str(value)[:2] == "~/":
                    given.arguments[name] = Path(value).expanduser()
                if name in RANGES and parameters.parameters[name].default != ():
                    check_range(name, value)
            return function(*given.args, **given.kwargs)
        except DataError as error:
            options = dict.fromkeys(re.findall(r"--[a-z][a-z-]*", str(error)))
            if options and not hasattr(error, "__notes__"):
                pairs = (f"{option} is {parameter_of(option)}=" for option in options)
                error.add_note(f"In Python, {', '.join(pairs)}")
            raise
        except ModuleNotFoundError as error:
            error.add_note(missing_extra(function.__name__, error))
            raise

    return checked


def parameter_of(option: str) -> str:
    return PARAMETERS.get(option, option.partition("/")[0][2:].replace("-", "_"))


def missing_extra(name: str, error: ModuleNotFoundError) -> str:
    """The fix, for a function or a command that could not import a library."""
    extra = "edge" if name.lower().startswith(EDGE) else "cloud"
    extra = "recordings" if error.name in ("wfdb", "edfio", "sleepecg") else extra
    return f'{name} needs the {extra} extra ({error.name}): pip install ".[{extra}]"'


def check_range(name: str, value: Any) -> None:
    """None passes, since it stands for a default."""
    low, high = RANGES[name]
    whole = isinstance(low, int)
    kind: Any = Integral if whole else Real
    if value is None or (isinstance(value, kind) and low <= value <= high):
        return
    wanted = f"a whole number from {low} to {high:,}" if whole else f"from {low:g} to {high:g}"
    raise DataError(f"--{name.replace('_', '-')} is {wanted}, not {value!r}")


def false_alerts_an_hour(budget: str | float | None) -> float | None:
    rate = None if budget is None else hourly(str(budget))
    if budget is not None and rate is None:
        raise DataError(f"--false-alerts takes a rate such as 1/h, 2/d or 1/8h, not {budget!r}")
    return rate


def check_one_aim(false_alerts: float | None, threshold: float | None) -> None:
    if false_alerts is not None and threshold is not None:
        raise DataError(
            "--false-alerts chooses the threshold, so it cannot go with --sensitivity or "
            "--alert-threshold"
        )


def check_out(out: str | Path, *sources: object, option: str = "--out") -> None:
    """Refuse a place that cannot be written, or that holds one of the sources."""
    out = Path(out)
    if not out.parent.is_dir():
        raise DataError(f"{option} {out}: there is no folder {out.parent}")
    if not os.access(out.parent, os.W_OK):
        raise DataError(f"{option} {out}: the folder {out.parent} cannot be written to")
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    if out.exists() and any(path.exists() and out.samefile(path) for path in paths):
        raise DataError(f"{option} {out} would overwrite an input; name another file")


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in PLOTS or not path.parent.is_dir():
        raise DataError(f"--plot {path}: name a {', '.join(PLOTS)} file in a folder that exists")
    if not find_spec("matplotlib"):
        raise DataError('--plot needs the plot extra: pip install ".[plot]"')


def listed(values: Any) -> list[Any]:
    """A repeatable parameter takes one value as well as several."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [values]
