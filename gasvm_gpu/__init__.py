"""Genetic search for the features, C and gamma of a support vector machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gasvm_gpu.batch import cross_validate_batch as cross_validate_batch
    from gasvm_gpu.estimator import GASVMClassifier as GASVMClassifier
    from gasvm_gpu.estimator import GASVMRegressor as GASVMRegressor
    from gasvm_gpu.estimator import GASVMSurvival as GASVMSurvival
    from gasvm_gpu.estimator import load as load
    from gasvm_gpu.estimator import save as save
    from gasvm_gpu.evaluation.protocols import evaluate as evaluate
    from gasvm_gpu.evaluation.significance import permutation_test as permutation_test
    from gasvm_gpu.evaluation.significance import q_values as q_values
    from gasvm_gpu.export import to_onnx as to_onnx
    from gasvm_gpu.features.reading import read_table as read_table
    from gasvm_gpu.search.own_strategy import Strategy as Strategy

# Imported on first use, so that `gasvm --help` does not wait for scikit-learn and Numba.
_EXPORTS = {
    "batch": ["cross_validate_batch"],
    "estimator": ["GASVMClassifier", "GASVMRegressor", "GASVMSurvival", "load", "save"],
    "evaluation.protocols": ["evaluate"],
    "evaluation.significance": ["permutation_test", "q_values"],
    "export": ["to_onnx"],
    "features.reading": ["read_table"],
    "search.own_strategy": ["Strategy"],
}
__all__ = sorted(name for names in _EXPORTS.values() for name in names)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
