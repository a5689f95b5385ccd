import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def visits():
    """Patients who can be told apart, in no order, each with a label that nothing predicts."""
    rng = np.random.default_rng(0)
    who = rng.permutation(480) // 8
    marks = rng.normal(size=(60, 3))[who] + rng.normal(0, 0.01, (480, 3))
    frame = pd.DataFrame(marks.round(4), columns=["a", "b", "c"])
    return frame.assign(patient_id=[f"p{n}" for n in who], sick=rng.permutation(60)[who] % 2)


@pytest.fixture(scope="session")
def clinic():
    """Unrelated rows, in which a glucose of 0 means missing."""
    rng = np.random.default_rng(0)
    sick = rng.integers(2, size=200)
    glucose = rng.normal(100 + 40 * sick, 15).round() * (np.arange(200) % 10 > 0)
    return pd.DataFrame(
        {"glucose": glucose, "smoker": rng.choice(["yes", "no"], 200), "sick": sick}
    )


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="data.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return str(tmp_path / name)

    return save
