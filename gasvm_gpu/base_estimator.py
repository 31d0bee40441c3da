"""What the estimators share: the scikit-learn face of a search and of its `FittedModel`."""

import inspect
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.identity import Description
from gasvm_gpu.core.settings import Settings, declared_for
from gasvm_gpu.core.validation import CONSTRAINTS, checked
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.progress import Callback
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.rows import Rows, labelled_rows, retraining_rows, training_rows
from gasvm_gpu.features.suspects import other_half_of_survival
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.model.explain import explain
from gasvm_gpu.model.file import from_plain, to_plain
from gasvm_gpu.model.fitted import Findings, FittedModel
from gasvm_gpu.model.migrations import take_old_model, upgraded_model
from gasvm_gpu.model.refit import for_refit, refit_model
from gasvm_gpu.notebook import ShownWhenFitted
from gasvm_gpu.search.flow import fit
from gasvm_gpu.search.tuning import retuned

Column = str | int
Estimator = TypeVar("Estimator", bound="type[GASVM]")

# The fitted attributes, and the fields of `Findings` that they show. A field that is None has no attribute.
_NAMED_ALIKE = "C", "gamma", "epsilon", "support", "fitness", "history", "front", "engine", "scaling", "kernel"
_FOUND = {f"{name}_": name for name in _NAMED_ALIKE} | {"search_score_": "score", "q_values_": "q_values"}
_ATTRIBUTES = """
    support_ : ndarray of bool, one for each input column
    validated_score_ : float
        The winner's score on the islands' held-out folds, less the luck of choosing it. NaN under "genetic".
    selection_frequency_ : ndarray of float, one for each input column
        The share of the islands that have the column among as many as the winner.
    q_values_ : ndarray of float, one for each input column
        With `max_fdr`. NaN for a covariate.
    scaling_ : str
    search_score_, fitness_ : float
        The winner's. They steered the search, so they overstate the accuracy on new rows: use `evaluate`.
    history_ : DataFrame, a row for each generation
    front_ : DataFrame
        The best subset found at each size, or at each cost if costs are given, the winner among them. Go by
        `validated_score` and `validated_error`; `optimistic_score` is of the searched rows.
        `refit` turns a row into the model.
    kernel_ : str
    column_weights_ : ndarray of float, one for each input column
        The factor on each one's squared distance, after scaling. 0 if it is not selected, and else 1 without weights.
    coef_ : ndarray of shape (pairs of classes or 1, encoded selected columns)
        With the linear kernel: the weights of the scaled columns, with a column for each category.
    engine_ : str
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.
"""


def documented(estimator: Estimator) -> Estimator:
    """Its docstring ends with its own attributes. This adds the shared ones, and the parameters with their ranges."""
    declared, text = declared_for(estimator._task), inspect.cleandoc(estimator.__doc__ or "")
    entries = (f"{name} : default={each.default!r}\n    {each.help} {each.python}\n" for name, each in declared.items())
    parameters = f"Parameters\n----------\n{''.join(entries)}\n"
    estimator.__doc__ = text.replace("Attributes\n", f"{parameters}Attributes\n") + textwrap.dedent(_ATTRIBUTES)
    estimator._parameter_constraints = {name: CONSTRAINTS[name] for name in declared}
    return estimator


# scikit-learn reads the keywords of `__init__`, which a dataclass gathers from a class and its bases.
@dataclass(kw_only=True, repr=False, eq=False)
class GASVM(ShownWhenFitted, SelectorMixin, BaseEstimator):
    strategy: Any = "auto"
    population_size: int | str = "auto"
    max_generations: int | str = "auto"
    patience: int | None = None
    max_time: float | None = None
    selection: str = "tournament"
    crossover: str = "uniform"
    crossover_rate: float = 0.7
    mutation_rate: float | str = "auto"
    n_elites: int = 1
    initial_density: float | str = "auto"
    C_range: tuple[float, float] | str = "auto"
    gamma_range: tuple[float, float] | str = "auto"
    parameter_bits: int = 20
    parameter_scale: str = "log"
    accuracy_weight: float = 1.0
    feature_weight: float | str = "auto"
    feature_penalty: str = "linear"
    feature_costs: Mapping[Any, float] | ArrayLike | PathLike | None = None
    cv: Any = 5
    resample_folds: bool = True
    independent_rows: bool = False
    sample_size: int | str | None = "auto"
    max_features: int | None = None
    keep_features: Sequence[Column] | None = None
    covariates: Sequence[Column] | None = None
    max_fdr: float | None = None
    feature_groups: Sequence[Sequence[Column]] | None = None
    categorical_features: Sequence[Column] | None = None
    bands: int | None = None
    preprocess: str | Sequence[str] | None = None
    spectrum: str | Sequence[Column] | None = None
    kernel: str | Sequence[str] = "auto"
    column_weights: str | None = "auto"
    degree: int = 3
    coef0: float = 0.0
    final_fit: str = "auto"
    scaling: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    scheduler: Any = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    _task: ClassVar[str]
    _model_fields: ClassVar[tuple[str, ...]] = ()  # of `FittedModel`, each shown with an underscore
    _parameter_constraints: ClassVar[dict[str, Any]]

    def fit(
        self,
        X: Any,
        y: Any,
        groups: ArrayLike | None = None,
        checkpoint: PathLike | None = None,
        callback: Callback | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Search, then fit the winner on all rows.

        Rows of one of the `groups` stay on one side of every fold. The search is kept in the file `checkpoint`,
        and goes on from there if it exists. `callback` is given each generation's row of `history_`, with the
        columns as attributes, and stops the search by returning True. `sample_weight` multiplies each row's C, as
        in `SVC`, and weighs it in every score.
        """
        settings = settings_of(self)
        controls = Controls(checkpoint=checkpoint, callback=callback, clock=Clock(settings.max_time))
        training = training_rows(labelled_rows(X, y, settings, groups, weights=sample_weight), settings)
        controls.notices.extend(other_half_of_survival(X, y))
        return self._adopt(drive(fit(training, settings, controls.notices), settings, controls))

    def refit(
        self,
        X: Any,
        y: Any,
        groups: ArrayLike | None = None,
        *,
        size: int | None = None,
        cost: float | None = None,
        features: Sequence[Column] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train again on these rows, with no search. Like `fit` it changes the model, unless it fails.

        `size` takes the point of `front_` with that many features, and `cost` the dearest that costs no more. Without
        either, the columns, C and gamma stay. `features` takes your own list, and tunes C and gamma for it.
        A DataFrame needs only those columns. `groups` is for the folds of that tuning, and for those
        behind probabilities, a threshold and intervals. `max_time` does not apply.
        """
        model, notices = model_of(self), Notices()
        settings = checked(model.settings, type(self).__name__)
        found = model.findings_at(size, cost, features)
        rows = labelled_rows(X, y, for_refit(settings, features), groups, weights=sample_weight)
        return self._adopt(retrained(self._fitted(), settings, found, rows, notices, tune=features is not None))

    def explain(self, X: Any) -> pd.DataFrame:
        """Each selected column's signed share of each row's decision value, or of a regression's prediction.

        They are Shapley values against a typical row, whose own value is the last column, "baseline", so that a row
        sums to its decision. Of more than two classes, that of the predicted one is explained.
        """
        return explain(model_of(self), X)

    @property
    def coef_(self) -> NDArray[np.float64]:
        machine = self._fitted().machine
        if machine.kernel.name != "linear":
            raise AttributeError("coef_ exists only with the linear kernel")
        return machine.linear_weights() * (-1 if machine.n_classes > 2 else 1)  # the signs of `SVC.coef_`

    def transform(self, X: Any) -> Any:
        """The selected columns, as they came but for `preprocess`, which a later step could not redo from them."""
        encoding, table = self._fitted().encoding, as_table(X)
        output = _get_output_config("transform", self)["dense"]  # a frame loses its types in one NumPy array
        if encoding.preprocessing.steps:
            values = encoding.selection(table, self.support_).values
        else:
            positions = encoding.positions(table, self.support_)
            if sparse.issparse(X):
                return X.tocsr()[:, positions]
            if output == "polars" and type(X).__module__.startswith("polars"):
                return X[:, positions]
            given = X if isinstance(X, pd.DataFrame) else table.values
            values = given.iloc[:, positions] if isinstance(given, pd.DataFrame) else given[:, positions]
        return values if isinstance(X, pd.DataFrame) or output != "default" else np.asarray(values)

    def _decisions(self, X: Any) -> NDArray[np.float64]:
        model = self._fitted()
        return model.machine.decision_function(model.matrix(X))

    def _get_support_mask(self) -> NDArray[np.bool_]:
        return self._fitted().found.support

    def _fitted(self) -> FittedModel:
        check_is_fitted(self)
        return vars(self)["_model"]

    def _adopt(self, model: FittedModel) -> Self:
        for optional in ("feature_names_in_", "q_values_"):
            self.__dict__.pop(optional, None)
        self.__dict__.update(self._attributes(model), _model=model)
        return self

    def _attributes(self, model: FittedModel) -> dict[str, Any]:
        found, features = model.found, model.encoding.features
        shown = {each: getattr(found, name) for each, name in _FOUND.items() if getattr(found, name) is not None}
        shown |= {f"{name}_": getattr(model, name) for name in self._model_fields}
        if model.encoding.named:
            shown["feature_names_in_"] = np.array([feature.name for feature in features], dtype=object)
        shown["column_weights_"] = found.support * (1.0 if found.column_weights is None else found.column_weights)
        shown["selection_frequency_"] = found.support.astype(np.float64) if found.frequency is None else found.frequency
        return shown | {"validated_score_": found.validated[0], "n_features_in_": len(features)}

    def __sklearn_clone__(self) -> Self:
        """A Dask client is a live connection, so a clone shares it."""
        detached = object.__new__(type(self))
        detached.__dict__.update(vars(self), scheduler=None)
        twin: Self = BaseEstimator.__sklearn_clone__(detached)
        twin.__dict__["scheduler"] = self.scheduler
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, with no class of ours in it. A Dask client goes as its scheduler's address."""
        state: dict[str, Any] = dict(super().__getstate__())
        if not isinstance(self.scheduler, str | None):
            state["scheduler"] = self.scheduler.scheduler.address
        texts = {name: value.text for name, value in state.items() if isinstance(value, Description)}
        if "_model" in state:
            shown, state["_model"] = self._attributes(self._fitted()), to_plain(model_of(self))
            state = {name: value for name, value in state.items() if name not in shown}
        return state | texts | {"_described": list(texts)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        state |= {name: Description(state[name]) for name in state.pop("_described", ())}
        model, plain = take_old_model(state, self._task), state.pop("_model", None)
        super().__setstate__(state)
        if model := model or (plain and from_plain(_settings(self), *upgraded_model(*plain))):
            self._adopt(model)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def retrained(
    earlier: FittedModel, settings: Settings, found: Findings, rows: Rows, notices: Notices, tune: bool, name: str = "X"
) -> FittedModel:
    """`found` fitted to these rows, which messages call `name`. With `tune`, its C and gamma are chosen anew."""
    training = retraining_rows(rows, earlier.encoding, earlier.classes, found.support, name)
    notices.extend(training.encoding.notices)
    if isinstance(settings.cv, Sequence):  # a list of splits is of the earlier rows
        settings = replace(settings, cv=None)
    if training.target.needs_held_out(settings) and not hasattr(settings.cv, "split"):
        notices.extend(earlier.origin.unmet(grouped=rows.groups is not None, ordered=rows.times is not None))
    if tune:
        found = retuned(settings, found, training, notices)
    return refit_model(earlier, settings, found, training, notices)


def settings_of(estimator: GASVM) -> Settings:
    return checked(_settings(estimator), type(estimator).__name__)


def model_of(estimator: GASVM) -> FittedModel:
    """With whatever the user has set since the fit."""
    model = estimator._fitted()
    found = replace(model.found, **{_FOUND[each]: value for each, value in vars(estimator).items() if each in _FOUND})
    then = {name: getattr(model.settings, name) for name in ("scoring", "class_weight")}
    own = {name: getattr(estimator, f"{name}_") for name in estimator._model_fields}
    return replace(model, settings=_settings(estimator).meaning(**then), found=found, **own)


def _settings(estimator: GASVM) -> Settings:
    return Settings(**{name: getattr(estimator, name) for name in declared_for(estimator._task)}, task=estimator._task)
