"""The migration from version 1 of the model file and of a store's online feature map.

Version 1 held scikit-learn estimators by module and class, with their parameters and fitted
attributes. Each becomes the steps that give the same output. Nothing that it names is imported.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from wearwire.features.encoding import MinMax, OneHot, Standardize
from wearwire.features.imputation import ConstantFill, RegressionFill
from wearwire.features.inputs import Inputs
from wearwire.features.window_features import SubwindowFeatures, WindowFeatures
from wearwire.inference import steps
from wearwire.inference.alerts import AlertPolicy
from wearwire.inference.calibration import Calibration
from wearwire.inference.cnn_gru import CNNGRU, NetworkInput
from wearwire.inference.elm import ELM
from wearwire.inference.estimated_floors import with_floors
from wearwire.inference.kernels import Kernel, KernelExpansion
from wearwire.inference.model import Model
from wearwire.inference.steps import Chain, Dense, Select, Softmax, Step
from wearwire.inference.trees import BoostedTrees, Trees

UNCHANGED = {"Inputs": Inputs, "Calibration": Calibration, "MinMax": MinMax, "Reader": NetworkInput}


def read_object(node: dict[str, Any], decode: Any) -> Any:
    """An object of version 1 as its attributes, with its class's name in `type`."""
    match node:
        case {"words": [_, words]}:
            return decode(words)
        case {"pipeline": named}:
            parts = decode(list(named.values()))
            return SimpleNamespace(type="Pipeline", parts=parts, classes_=parts[-1].classes_)
    _, name, params, fitted = node["object"]
    fields = {key: decode(item) for key, item in (params | fitted).items()}
    return UNCHANGED[name](**fields) if name in UNCHANGED else SimpleNamespace(type=name, **fields)


def upgrade(old: Any) -> Any:
    """A `Model`, a feature map's fields, or the step that an estimator has become."""
    fields = vars(old).copy()
    match fields.pop("type"):
        case "Model":
            estimator = fields.pop("estimator")
            predictor = steps.widened(_step(estimator), estimator.classes_, len(old.classes))
            # Training noted its inner folds unless the rows were independent.
            related = any(note.startswith("Inner folds") for note in old.notes)
            if not (related or old.inputs.window or old.threshold is None):
                fields["alerts"] = AlertPolicy(old.threshold, timed=False, cases=True)
            return with_floors(Model(predictor=predictor, **fields))
        case "Basis":
            return fields | {"prepare": _step(old.prepare)}
    return _step(old)


def _step(old: Any) -> Step:
    match old.type:
        case "Pipeline":
            return Chain([_step(part) for part in old.parts])
        case "Summarize" | "Encode" | "EncodeWithGaps" | "Prepare" | "MeanZScores" | "Scale":
            return _preparation(old)
        case "Frames":
            signals = np.flatnonzero([known is None for known in old.inputs.categories])
            scale = Standardize(old.frame_center_, old.frame_scale_)
            return SubwindowFeatures(signals, scale, _preparation(old))
        case "Blend":
            members = [
                Chain([Select(m.columns), _step(m.estimator), m.calibration]) for m in old.members
            ]
            return steps.Blend(members, old.weights)
        case "Majority":
            return steps.Constant(old.shares_)
        case "Logistic" | "LinearSVM":
            return Chain([Dense(old.weights_, old.offsets_), Softmax()])
        case "NaiveBayes":
            density = steps.GaussianDensity(old.means_, old.variances_)
            return Chain([density, Softmax(1.0, old.offsets_)])
        case "Perceptron":
            activations = [old.activation_] * (len(old.weights_) - 1) + ["identity"]
            return Chain([*map(Dense, old.weights_, old.offsets_, activations), Softmax()])
        case "DecisionTree" | "RandomForest":
            (nodes,) = old.groves_
            shares = nodes["values"].astype(float) / len(nodes["roots"])
            return Trees(**nodes | {"values": shares})
        case "GradientBoosting":
            by_class = [Trees(**nodes) for nodes in old.groves_]
            return Chain([BoostedTrees(by_class), Softmax(1.0, old.offsets_)])
        case "OSELMClassifier" | "DeepOSELMClassifier":
            elm = ELM(old.layers_, old.coef_, float(old.sums_[:, 0, 0].sum()))
            return elm if old.type == "OSELMClassifier" else Chain([ConstantFill(old.means_), elm])
        case "CNNGRUClassifier":
            filters = [old.weights_["kernel"].shape[1]]
            skip = old.skip_weights_[None], old.skip_bias_[None]
            return CNNGRU(old.weights_, filters, old.reader_, *skip)
        case "KernelELM" | "MRMRSVC" | "SmoothSVM" | "ENSVM":
            # More than two classes each had a sigmoid of their own, and these were normalised.
            columns = len(old.offset_)
            activation = "identity" if columns == 1 else "log-logistic"
            link = Dense(old.slope_ * np.eye(columns), old.slope_ * old.offset_, activation)
            return Chain([*_margins(old), link, Softmax()])
    raise ValueError(f"{old.type!r} is no part of a wearwire model")


def _preparation(old: Any) -> Step:
    categorical = np.array([known is not None for known in old.inputs.categories])
    chain: list[Step] = [WindowFeatures(categorical)] if old.inputs.window else []
    if hasattr(old, "codes_"):
        chain.append(OneHot(old.columns_, old.codes_, keep_missing=old.type == "EncodeWithGaps"))
    if hasattr(old, "center_"):
        chain.append(Standardize(old.center_, old.scale_, keep_missing=old.type == "Scale"))
    return Chain(chain)


def _margins(old: Any) -> list[Step]:
    kernel = Kernel(**old.kernel_)
    match old.type:
        case "KernelELM":
            return [KernelExpansion(kernel, old.centres_, old.dual_coef_)]
        case "MRMRSVC":
            machine = KernelExpansion(kernel, old.support_vectors_, old.dual_coef_, old.intercept_)
            return [Select(old.columns_), machine]
        case "SmoothSVM" if not len(old.centres_):
            return [Dense(old.weights_[:-1], -old.weights_[-1])]
        case "SmoothSVM":
            return [KernelExpansion(kernel, old.centres_, old.weights_[:-1], -old.weights_[-1])]
    names = ("mean_", "scale_", "low_", "high_", "order_", "covariates_", "coef_", "cycles")
    fill = RegressionFill(*(getattr(old.imputer_, name) for name in names))
    machine = KernelExpansion(kernel, old.centres_, old.fused_[:-1], -old.fused_[-1])
    return [old.scale_, fill, machine]
