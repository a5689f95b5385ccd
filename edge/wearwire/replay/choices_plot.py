"""The ways of sending as a picture: bytes against delay, with the unbeaten choices filled in."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from wearwire.replay.choices import WAYS

_TICKS = (0, *(digit * 10**power for power in range(7) for digit in (1, 2, 5)))
_MARKERS = "os^Dv<>"


def draw(results: Sequence[Mapping[str, Any]], title: str) -> Figure:
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    delays = all(result["delay_seconds"] is not None for result in results)
    across = "delay_seconds" if delays else "batch_seconds"
    errors = list(dict.fromkeys(result["max_error"] for result in results))
    for way, error in dict.fromkeys((r["send"], r["max_error"]) for r in results):
        own = [r for r in results if (r["send"], r["max_error"]) == (way, error)]
        label = way + (f", within {error}" if error else "")
        if own[0]["share_caught"] is not None:
            label += f": {own[0]['share_caught']:.0%} caught"
        style: dict[str, Any] = {"color": f"C{WAYS.index(way)}"}
        style["marker"] = _MARKERS[errors.index(error) % len(_MARKERS)]
        x, y = ([r[key] for r in own] for key in (across, "bytes_per_hour"))
        axes.plot(x, y, label=label.replace("$", r"\$"), markerfacecolor="white", **style)
        best = [r for r in own if r["unbeaten"]]
        axes.scatter(
            [r[across] for r in best], [r["bytes_per_hour"] for r in best], zorder=3, **style
        )
    axes.set_xscale("symlog", linthresh=1)
    low, high = axes.get_xlim()
    ticks = [tick for tick in _TICKS if low <= tick <= high]
    if len(ticks) > 1:
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set(yscale="log", ylabel="bytes an hour, with MQTT and receipts")
    axes.set_xlabel("median seconds until the cloud knows" if delays else "seconds a batch")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside right center", title="filled: nothing beats it")
    return figure
