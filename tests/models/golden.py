"""Writes model files that every later release must open: `python -m tests.models.golden NAME...`.

Once a release has gone out its files are never written again. A new saved form gets a new name.
`version1_settings` holds files that release 0.1.0 wrote with other settings than the defaults.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.models.samples import batch_of, patients, read_as, tremors
from wearwire.inference.serialization import VERSION
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train

FOLDER = Path(__file__).parent / "golden_files"
NEWEST = FOLDER / f"version{VERSION}"
SMALL = {
    "bfo-cnn-gru": {"filters": 2, "hidden": 4, "epochs": 5, "network_share": 0.5},
    "os-elm": {"n_hidden": 8},
    "deep-os-elm": {"n_hidden": (8, 6)},
    "ensvm": {"n_centres": 8},
    "random-forest": {"n_estimators": 3},
    "gradient-boosting": {"max_iter": 4, "min_samples_leaf": 5},
    "mlp": {"hidden_layer_sizes": (4,), "learning_rate_init": 0.05},
}


def probe():
    """Rows with a missing cell, a spike and an unseen category. No generator makes them."""
    steps = np.arange(32)
    wave = np.sin(steps * np.where(steps < 16, 0.5, 2.0))
    return batch_of(
        pulse=[None, 9000, *(60 + 1.5 * steps[2:])],
        fever=2 * wave,
        noise=np.cos(steps),
        ward=["east", "north", "west", "south"] * 8,
        wrist=wave,
        ankle=np.cos(steps**2),
        event=np.where(steps % 3, None, 1),
    )


def write(name):
    """NAME is a method, and then a suffix such as `.windows` for other data than rows."""
    method, _, shape = name.partition(".")
    if shape == "windows":
        data = Dataset.of(tremors(3, 160), 16, 8)
    elif shape == "alerts":
        data = Dataset.of(tremors(3, 160), 16, 8)
        data = replace(data, seconds=data.rows / 4)
    elif shape == "history":
        data = Dataset.of(read_as(tremors(3, 240), horizon=20))
    elif shape == "timed":
        data = Dataset.of(tremors(3, 160), "16s", "2s")
    elif shape == "events":
        rows = tremors(3, 160)
        cells = {name: rows[name] for name in rows.schema.names}
        data = Dataset.of(batch_of(**cells, event=np.where(rows["time"] % 4, None, 1)), "6s")
    else:
        data = patients(48, 3 if shape == "three" else 2)
    model = train(data, method, budget=3, settings=SMALL.get(method))
    model_file.save(model, NEWEST / f"{name}.safetensors")
    proba = model.score_rows(probe())
    expected = proba[~np.isnan(proba[:, 0])][:8].round(7).tolist()
    (NEWEST / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        write(argument)
