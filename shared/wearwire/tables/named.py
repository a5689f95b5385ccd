"""Data sets that go by a name: one that ships with wearwire, and some that are fetched."""

import contextlib
import io
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from wearwire.wire.errors import DataError

UCI = "https://archive.ics.uci.edu"


@dataclass(frozen=True)
class DataSet:
    """One with no `uci_id` is PhysioNet's database of the same name."""

    uci_id: int | None
    credit: str
    bundled: bool = False

    @property
    def origin(self) -> str:
        if self.uci_id is None:
            return f"from PhysioNet (Goldberger et al., 2000): {self.credit}"
        return f"UCI data set {self.uci_id}, by {self.credit}"


DATA_SETS = {
    "breast-cancer": DataSet(17, "Wolberg, Mangasarian, Street and Street, 1993", bundled=True),
    "debrecen": DataSet(329, "Antal and Hajdu, 2014"),
    "eeg-eye-state": DataSet(264, "Roesler, 2013"),
    "ckd": DataSet(336, "Rubini, Soundarapandian and Eswaran, 2015"),
    "mitdb": DataSet(None, "the MIT-BIH Arrhythmia Database, by Moody and Mark, 2001"),
}


def data_set(source: str | Path) -> DataSet | None:
    """PhysioNet's downloads have the name of their database, so a folder of records wins."""
    known = DATA_SETS.get(source) if isinstance(source, str) else None
    own = known and known.uci_id is None and any(Path(source).rglob("*.hea"))
    return None if own else known


def data_set_file(name: str) -> Path:
    """The file or folder that holds a named data set, which is fetched on first use."""
    if DATA_SETS[name].bundled:
        return Path(__file__).parent / "data" / f"{name}.csv"
    from_uci = DATA_SETS[name].uci_id is not None
    path = cache_folder() / (f"{name}.csv" if from_uci else name)
    if not path.exists():
        (_download if from_uci else _download_records)(name, path)
    return path


def _download_records(name: str, folder: Path) -> None:
    """The folder appears only once it is whole."""
    import wfdb

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=folder.parent) as partial:
        fetched = Path(partial, name)
        try:
            # wfdb reports each step on the standard output, where it would spoil --json.
            with contextlib.redirect_stdout(io.StringIO()):
                wfdb.dl_database(name, str(fetched), annotators=["atr"])
        except (OSError, ValueError, LookupError) as error:
            raise DataError(
                f"{name} could not be fetched from PhysioNet ({error}). Download it from "
                f"https://physionet.org/content/{name}/ and give the folder's path instead"
            ) from error
        if not folder.exists():
            fetched.rename(folder)


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("WEARWIRE_CACHE") or user_cache_path("wearwire"))


def _download(name: str, path: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    uci_id = DATA_SETS[name].uci_id
    try:
        with urlopen(f"{UCI}/static/public/{uci_id}/data.csv", timeout=60) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise DataError(
            f"{name} could not be fetched from UCI ({error}). Download it from "
            f"{UCI}/dataset/{uci_id} and give the file's path instead"
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)
