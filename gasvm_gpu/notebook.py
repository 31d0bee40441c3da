"""How a fitted estimator and an evaluation show themselves in a notebook."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def notebook_view(result: Any) -> str:
    return import_module("gasvm_gpu.report.files").rendered("notebook", result)  # late: reports import the results


class ShownWhenFitted:
    """Before `BaseEstimator`, whose diagram stays for an estimator that is not fitted, as does display="text"."""

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram: Callable[[], str] = super()._repr_html_  # type: ignore[misc]
        return (lambda: notebook_view(self)) if self.__sklearn_is_fitted__() else diagram  # type: ignore[attr-defined]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self)} | ({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})
