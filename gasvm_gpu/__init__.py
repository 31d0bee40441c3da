"""Genetic search for the features, C and gamma of a support vector machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gasvm_gpu.batch import cross_validate_batch
    from gasvm_gpu.estimator import GASVMClassifier, GASVMRegressor, GASVMSurvival, load, save
    from gasvm_gpu.evaluation.protocols import evaluate
    from gasvm_gpu.evaluation.significance import permutation_test, q_values
    from gasvm_gpu.export import to_onnx
    from gasvm_gpu.features.reading import read_table
    from gasvm_gpu.search.own_strategy import Strategy

__version__ = "0.1.0"
__all__ = [
    "GASVMClassifier",
    "GASVMRegressor",
    "GASVMSurvival",
    "Strategy",
    "cross_validate_batch",
    "evaluate",
    "load",
    "permutation_test",
    "q_values",
    "read_table",
    "save",
    "to_onnx",
]

# Imported on first use, so that `gasvm --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "GASVMClassifier": "estimator",
    "GASVMRegressor": "estimator",
    "GASVMSurvival": "estimator",
    "Strategy": "search.own_strategy",
    "cross_validate_batch": "batch",
    "evaluate": "evaluation.protocols",
    "load": "estimator",
    "permutation_test": "evaluation.significance",
    "q_values": "evaluation.significance",
    "read_table": "features.reading",
    "save": "estimator",
    "to_onnx": "export",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
