"""A trained model as its users hold it, and `load_model`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wearwire.api.checks import check_out, public
from wearwire.api.loading import Source, resolve
from wearwire.api.results import Result
from wearwire.api.scoring import Predictions, score
from wearwire.inference import model as inference
from wearwire.models import model_file
from wearwire.tables import write_table
from wearwire.tables.frames import DataFrame


@dataclass(repr=False, eq=False)
class Model(Result):
    """What `train` and `load_model` return. `to_dict()` has its method, classes and threshold.

    Attributes:
        fitted: The model as a worker or a device holds it, which scores batches and arrays.
        path: The file that it was last saved to or loaded from.
        training: What only `train` knows: its seconds, and the held-out figures under `require`.

    >>> import wearwire.api as ww
    >>> model = ww.train("breast-cancer", "naive-bayes")
    >>> model.predict("breast-cancer").columns.tolist()
    ['row', 'diagnosis', 'risk', 'class']
    """

    fitted: inference.Model
    path: Path | None = None
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.notes = self.fitted.notes

    @public
    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all.

        Args:
            path: The file to write.
        """
        model_file.save(self.fitted, path)
        self.path = Path(path)

    def predict(self, data: Source, *, reasons: bool = False, **options: Any) -> DataFrame:
        """A data frame with each row's `risk` and `class`, in the source's order.

        It is a Polars frame for a Polars frame, and keeps the index of a pandas frame. A row that
        ends no window has no risk. With three classes or more and no positive one, the class has a
        `probability` in place of a risk, and each class a `p_CLASS`.

        Args:
            data: What `load` takes or returns. It is read as the training data was.
            reasons: Add a column `reasons`: up to three inputs that did most for each answer,
                with their values. Each row is then scored once more for each input.
            **options: Further data options, as for `load`.
        """
        return self.score(data, reasons=reasons, **options).to_frame()

    @public
    def score(
        self, data: Source, *, out: str | Path | None = None, reasons: bool = False, **options: Any
    ) -> Predictions:
        """Like `predict`, but with notes on the data, and without pandas until `to_frame()`.

        Args:
            data: What `load` takes or returns.
            out: Also write the answers to this CSV, Parquet or ARFF file.
            reasons: As for `predict`.
            **options: Further data options, as for `load`.
        """
        source, resolved = resolve(data, options)
        if out is not None:
            check_out(out, source, self.path)
        predictions = score(self.fitted, source, resolved, reasons)
        if out is not None:
            write_table(out, [predictions.answers])
            predictions.path = Path(out)
        return predictions

    def _facts(self) -> dict[str, Any]:
        model = self.fitted
        return {
            "method": model.method,
            "rows": model.rows,
            "model": self.path and str(self.path),
            "positive": None if model.positive is None else model.classes[model.positive],
            "threshold": model.threshold,
            "alert_policy": model.alerts and asdict(model.alerts),
            "classes": model.classes,
            "history": model.history,
            "notes": model.notes,
        } | self.training


@public
def load_model(path: str | Path) -> Model:
    """Open a model file. Scoring with it needs no scikit-learn, SciPy or torch.

    Args:
        path: A file that `Model.save` or `wearwire train` wrote.

    >>> import wearwire.api as ww
    >>> ww.train("breast-cancer", "naive-bayes").save("cancer.model")
    >>> ww.load_model("cancer.model").to_dict()["positive"]
    'malignant'
    """
    return Model(model_file.load(path), Path(path))
