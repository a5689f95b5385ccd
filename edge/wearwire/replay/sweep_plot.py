"""The sweep as a picture: bytes and speed against the batch size, a line for each codec."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from wearwire.replay.sweep import Measurement
from wearwire.replay.sweep_codecs import OURS

_PANELS = {
    "bytes_per_row": "bytes a row, with the header",
    "wire_bytes_per_row": "bytes a row, with MQTT and receipts",
    "encode_rows_per_second": "rows encoded a CPU second",
}
# A colour for each compressor; JSON's lines are dashed.
_COLOURS = {OURS: "black", "lzma": "C5", "plain": "C6", "binary": "C3", "pcodec": "C4"}
_COLOURS |= {"xz-": "C0", "lzma-": "navy", "zlib-": "C1", "zstd-": "C2", "flac": "C8", "sz3": "C9"}


def draw(results: Sequence[Measurement], title: str) -> Figure:
    figure = Figure(figsize=(14, 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    sizes = sorted({result.batch_rows for result in results})
    for axes, (field, label) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for codec in dict.fromkeys(result.codec for result in results):
            points = sorted((r.batch_rows, getattr(r, field)) for r in results if r.codec == codec)
            axes.loglog(
                *zip(*points, strict=True),
                label=codec,
                color=_COLOURS.get(codec.removesuffix("csv").removesuffix("json"), "grey"),
                linestyle="--" if codec.endswith("json") else "-",
                linewidth=2.5 if codec == OURS else 1.2,
                marker=".",
            )
        axes.set(xlabel="rows a batch", ylabel=label)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3, which="both")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure
