"""`load`: the one route from a source to rows and examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wearwire.api.checks import public
from wearwire.api.results import Library
from wearwire.features.inputs import Inputs
from wearwire.models.dataset import Dataset, by_subject
from wearwire.tables import DataOptions, Table, open_table
from wearwire.tables.frames import DataFrame, library_of, to_frame
from wearwire.tables.opening import require_label
from wearwire.tables.options import option_fields, read_spec
from wearwire.tables.recordings.table import RecordingTable
from wearwire.tables.ward import Ward
from wearwire.wire.batch import Batch


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """A source that has been opened, which every other function takes. `load` makes one.

    Attributes:
        source: The path, name or data frame that it came from.
        options: The data options that it was read with.
        table: The typed table. Its `schema` has each column's kind and role, and its `notes` say
            what was decided or mended while reading.

    >>> load("breast-cancer").to_frame().shape
    (569, 31)
    """

    source: str | Path | DataFrame
    options: DataOptions
    table: Table

    @property
    def library(self) -> Library:
        """The library whose frames results come back in."""
        return library_of(self.source) or "pandas"

    @property
    def title(self) -> str:
        """A short name for figures and reports."""
        return Path(self.table.name).name + " (synthetic)" * self.table.schema.synthetic

    def to_frame(self, library: Library | None = None) -> DataFrame:
        """The rows as they were understood: each subject's together, and oldest first.

        Args:
            library: "pandas" or "polars". Default: that of the source, or pandas.
        """
        return to_frame(by_subject(self.table.read()), library or self.library)

    def labelled(self) -> Batch:
        """The rows to learn from. Raises DataError without two classes and a feature."""
        require_label(self.table)
        return by_subject(self.table.read())

    def examples(self, inputs: Inputs | None = None) -> Dataset:
        """The labelled examples. A recording is read one subject at a time.

        Args:
            inputs: A model's, to cut the rows as it does. Default: as the options say.
        """
        if not isinstance(table := self.table, RecordingTable):
            return Dataset.of(self.labelled(), inputs=inputs)
        require_label(table)
        return Dataset.of_subjects(table.subject_batches, len(table.subjects), inputs)

    def for_fleet(self, devices: int | None, seed: int = 0) -> "Data":
        """The same data, except that the synthetic ward follows the seed and has a bed a device."""
        if not isinstance(self.table, Ward):
            return self
        from wearwire.mqtt.open_files import allow_connections

        allow_connections(devices or 1)
        ward = Ward(self.options, seed, beds=devices or len(self.table.subjects))
        ward.schema = replace(ward.schema, read_as=self.table.schema.read_as)
        return replace(self, table=ward)

    def __repr__(self) -> str:
        from wearwire.api.inspection import inspect

        return repr(inspect(self))

    def _repr_html_(self) -> str:
        from wearwire.api.inspection import inspect

        return inspect(self)._repr_html_()


Source = str | Path | DataFrame | Data


@public
def load(source: Source, **options: Any) -> Data:
    """Open data, and settle how it becomes examples. A model of it keeps those choices.

    Args:
        source: A file, a folder, a pattern, the name of a data set, or a pandas or Polars frame.
            Data that is loaded already is read again if there are further options.
        **options: The command line's data options, with `_` for `-`.
            The usual ones are `label`, `positive`, `subject`, `time`, `window` and `stride`.
            `positive`, `channels`, `drop`, `keep` and `category` take one or a list, `missing`
            takes `{column: code or codes}`, and `spec` is a TOML file of options.

    >>> data = load("breast-cancer", positive="benign", drop="mean_radius")
    >>> data.table.rows, data.table.schema.positive, len(data.table.schema.features)
    (569, 'benign', 29)
    """
    if isinstance(source, Data) and not options:
        return source
    source, resolved = resolve(source, options)
    return Data(source, resolved, open_table(source, resolved))


def resolve(source: Source, more: Mapping[str, Any]) -> tuple[str | Path | DataFrame, DataOptions]:
    """What to open, and how: loaded data's options, under the spec file's, under the rest."""
    options = DataOptions()
    if isinstance(source, Data):
        options, source = source.options, source.source
    given = {name: value for name, value in more.items() if value is not None}
    if "channels" in given:
        given["channel"] = given.pop("channels")
    for fields in (read_spec(given.pop("spec")) if "spec" in given else {}, option_fields(given)):
        overruled: dict[str, Any] = {"no_label": False} if "label" in fields else {}
        if fields.get("no_label"):
            overruled = {"label": None, "positive": None}
        options = replace(options, **overruled | fields)
    return source, options
