"""How a fitted estimator and an evaluation show themselves in a notebook.

Reports are built on top of those objects, so they cannot import a report. The package hands in the view instead.
"""

from collections.abc import Callable
from typing import Any, ClassVar


class Shown:
    view: ClassVar[Callable[[Any], str]]  # from an object to its HTML

    def _repr_html_(self) -> str:
        return Shown.view(self)


class ShownWhenFitted:
    """Before `BaseEstimator`, whose diagram stays for an estimator that is not fitted, as does display="text"."""

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram: Callable[[], str] = super()._repr_html_  # type: ignore[misc]
        return (lambda: Shown.view(self)) if self.__sklearn_is_fitted__() else diagram  # type: ignore[attr-defined]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self)} | ({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})
