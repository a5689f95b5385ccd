"""Data sets that go by a name: one that ships with wearwire, and three that UCI serves."""

import os
from dataclasses import dataclass
from pathlib import Path

from wearwire.wire.errors import DataError

UCI = "https://archive.ics.uci.edu"


@dataclass(frozen=True)
class DataSet:
    uci_id: int
    credit: str
    bundled: bool = False


DATA_SETS = {
    "breast-cancer": DataSet(17, "Wolberg, Mangasarian, Street and Street, 1993", bundled=True),
    "debrecen": DataSet(329, "Antal and Hajdu, 2014"),
    "eeg-eye-state": DataSet(264, "Roesler, 2013"),
    "ckd": DataSet(336, "Rubini, Soundarapandian and Eswaran, 2015"),
}


def data_set_file(name: str) -> Path:
    """The file that holds a named data set. One from UCI is fetched on first use."""
    if DATA_SETS[name].bundled:
        return Path(__file__).parent / "data" / f"{name}.csv"
    path = cache_folder() / f"{name}.csv"
    if not path.exists():
        _download(name, path)
    return path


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
