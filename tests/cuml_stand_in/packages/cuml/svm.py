"""cuML's SVC and SVR, solved by scikit-learn.

It has the real signatures and quirks. What cuML would take at a price in speed or memory raises `Wasteful`.
"""

import operator
import warnings

import cupy
import numpy as np
import sklearn.svm
from rmm import mr
from rmm.allocators.cupy import rmm_cupy_allocator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

DTYPES = ("float32", "float64")
ORDER = "F"
MIN_ROWS = 2
ONE_CLASS = "needs samples of at least 2 classes"
CACHE_SET_ROWS = 32
WORKING_SET = 1024

# Set here and not around each fit, since `catch_warnings` is not safe on threads. cuML gives no such warning.
warnings.filterwarnings("ignore", "Solver terminated early", ConvergenceWarning)


class Wasteful(AssertionError):
    pass


class _Machine:
    def _fit(self, X, y, sample_weight, model, variables_per_row):
        _check_thread()
        matrix, y = _matrix(X, MIN_ROWS), _vector(y, len(X))
        weights = np.ones(len(y)) if sample_weight is None else _vector(sample_weight, len(y))
        if not weights.any():
            raise ValueError("every sample weight is zero")
        if not weights.all():
            raise Wasteful("a row of weight zero still costs kernel values")
        if not -1 <= operator.index(self.max_iter) < 2**31:
            raise OverflowError("max_iter is a C int")
        self._check_cache(matrix)

        self._dtype = real = matrix.dtype
        bounds = real.type(self.C) * weights.astype(real)
        self._training, kernel = matrix, self._kernel(matrix, matrix)
        self._model = model.set_params(C=1, kernel="precomputed", tol=self.tol, max_iter=self.max_iter)
        model.fit(kernel, y.astype(real), sample_weight=bounds)
        # The real solver keeps its multipliers in the input's type, and stalls once a step is lost in their rounding.
        # Just when that happens is our guess. It raises only if its working set holds every variable.
        if np.spacing(np.abs(model.dual_coef_).astype(real)).max(initial=0) > self.tol:
            if variables_per_row * len(y) <= WORKING_SET:
                raise RuntimeError("SMO error: solver made no progress")
            model.set_params(max_iter=10).fit(kernel, y.astype(real), sample_weight=bounds)
        self.support_, self.dual_coef_ = cupy.asarray(model.support_), cupy.asarray(model.dual_coef_.astype(real))
        self.intercept_ = cupy.asarray(model.intercept_.astype(real))
        self.fit_status_ = 0  # also at the step limit
        self.n_iter_ = model.n_iter_  # on the host; all steps, as `max_iter` counts them
        return self

    def _values(self, X, decide):
        _check_thread()
        matrix = _matrix(X, 1)
        if matrix.dtype != self._dtype:
            raise Wasteful("rows of another type than the fit's are converted")
        if self.output_type not in (None, "input", "cupy"):
            raise Wasteful(f"the values are converted to {self.output_type}")
        return cupy.asarray(decide(self._kernel(matrix, self._training)).astype(self._dtype))

    def _kernel(self, rows, others):
        """LIBSVM fits on float32 values. cuML predicts with the values that it fitted on, so these are rounded too."""
        settings = {"metric": self.kernel, "degree": self.degree, "gamma": self.gamma, "coef0": self.coef0}
        exact = pairwise_kernels(rows.astype(float), others.astype(float), filter_params=True, **settings)
        return exact.astype(np.float32).astype(float)

    def _check_cache(self, matrix):
        """The whole `cache_size` is taken from the card, in sets of rows."""
        n_rows = len(matrix)
        n_bytes = int(np.float32(self.cache_size) * 2**20)
        cached_rows = n_bytes // (n_rows * matrix.itemsize) // CACHE_SET_ROWS * CACHE_SET_ROWS
        if cached_rows == 0:
            raise Wasteful("cache_size has no room for one set of rows")
        if cached_rows >= n_rows + CACHE_SET_ROWS:
            raise Wasteful("cache_size is more than the kernel matrix, and all of it is allocated")
        if n_bytes > cupy.cuda.runtime.memGetInfo()[0]:
            raise MemoryError("std::bad_alloc: out_of_memory")


class SVC(_Machine):
    def __init__(
        self,
        *,
        C=1.0,
        kernel="rbf",
        degree=3,
        gamma="scale",
        coef0=0.0,
        tol=1e-3,
        cache_size=1024.0,
        max_iter=-1,
        nochange_steps=1000,
        verbose=False,
        output_type=None,
        random_state=None,
        class_weight=None,
        decision_function_shape="ovo",
    ):
        vars(self).update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(_vector(y, len(X)))
        if len(self.classes_) == 1:
            raise ValueError(ONE_CLASS)
        if len(self.classes_) > 2:
            raise Wasteful("more than two classes are fitted on the host, with another rule for ties")
        return self._fit(X, y, sample_weight, sklearn.svm.SVC(class_weight=self.class_weight), 1)

    def decision_function(self, X):
        return self._values(X, self._model.decision_function)


class SVR(_Machine):
    def __init__(
        self,
        *,
        C=1.0,
        kernel="rbf",
        degree=3,
        gamma="scale",
        coef0=0.0,
        tol=1e-3,
        epsilon=0.1,
        cache_size=1024.0,
        max_iter=-1,
        nochange_steps=1000,
        verbose=False,
        output_type=None,
    ):
        vars(self).update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X, y, sample_weight=None):
        return self._fit(X, y, sample_weight, sklearn.svm.SVR(epsilon=self.epsilon), 2)

    def predict(self, X):
        return self._values(X, self._model.predict)


def _check_thread():
    if cupy.cuda.get_current_stream() != cupy.cuda.Stream.ptds:
        raise Wasteful("cuML works on the per-thread stream, and its CuPy calls on another stall the other fits")
    if cupy.cuda.get_allocator() is not rmm_cupy_allocator:
        raise Wasteful("CuPy's own pool strands what a short-lived thread's stream has freed")
    if type(mr.get_current_device_resource()) is mr.CudaMemoryResource and mr.POOLS_SUPPORTED:
        raise Wasteful("with no pool, every buffer freed stalls the other fits")


def _on_host(array):
    if not isinstance(array, cupy.ndarray):
        raise Wasteful(f"a {type(array).__name__} is copied to the device for every fit")
    values = array.get()
    if not np.isfinite(values).all():
        raise ValueError("the input is not finite")
    return values


def _matrix(X, min_rows):
    matrix = _on_host(X)
    if matrix.ndim != 2 or len(matrix) < min_rows or matrix.shape[1] == 0:
        raise ValueError(f"X has the shape {matrix.shape}")
    if matrix.dtype.name not in DTYPES or not getattr(X.flags, f"{ORDER.lower()}_contiguous"):
        raise Wasteful(f"X is copied unless it is one of {DTYPES} in {ORDER} order")
    return matrix


def _vector(array, length):
    values = _on_host(array)
    if values.shape != (length,):
        raise ValueError(f"{length} rows, but a vector of the shape {values.shape}")
    return values
