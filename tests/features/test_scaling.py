import numpy as np
import pytest
from scipy import stats

from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.features.scaling import Scaling

RANDOM = np.random.default_rng(0)
MATRIX = np.column_stack([RANDOM.lognormal(0, 3, 101), RANDOM.integers(2, size=101), RANDOM.poisson(0.3, 101)])


def scaled(name, rows=MATRIX):
    return Scaling.fit(name, MATRIX).apply(rows.copy())


def test_robust_is_the_inverse_sine_of_median_deviations_with_the_spread_of_ranks():
    column = MATRIX[:, 0]
    spread = np.sort(np.abs(column - np.median(column)))[51]  # the middle of the hundred that are not zero
    expected = stats.zscore(np.arcsinh((column - np.median(column)) / spread)) / np.sqrt(12)
    np.testing.assert_allclose(scaled("robust")[:, 0], expected)


def test_rank_runs_between_quantiles_and_stops_at_the_ends():
    levels, new = np.linspace(0, 1, 21), MATRIX * 3 - 1
    np.testing.assert_allclose(
        scaled("rank", new)[:, 0], np.interp(new[:, 0], np.quantile(MATRIX[:, 0], levels), levels)
    )


@pytest.mark.parametrize("name", ["robust", "rank"])
def test_two_values_are_left_alone_and_a_sparse_column_keeps_its_order(name):
    result = scaled(name)
    np.testing.assert_array_equal(result[:, 1], MATRIX[:, 1])
    assert stats.spearmanr(result[:, 2], MATRIX[:, 2]).statistic == pytest.approx(1)


@pytest.mark.parametrize("name", ["robust", "rank"])
def test_a_column_is_scaled_alike_whatever_others_are_selected(name):
    alone = MATRIX[:, :1].copy()
    np.testing.assert_array_equal(Scaling.fit(name, alone).apply(alone), scaled(name)[:, :1])


@pytest.mark.parametrize("name", ["robust", "rank"])
@pytest.mark.parametrize("matrix", [MATRIX, MATRIX[:, [1]]], ids=["mixed", "only two values"])
def test_a_device_scales_as_the_host_does(name, matrix, emulator):
    on_device = Scaling.fit(name, matrix, xp := cupy()).apply(xp.asarray(matrix), xp)
    np.testing.assert_allclose(on_device.get(), Scaling.fit(name, matrix).apply(matrix.copy()))


def test_robust_is_the_inverse_sine_however_far_a_value_lies():
    far = np.array([[-1e300], [-1e160], [-3.0], [0.0], [1e-9], [1e149], [1e200]])
    plain = Scaling("robust", np.arange(1), np.array([[0.0], [1.0], [0.0], [1.0]]))
    np.testing.assert_allclose(plain.apply(far.copy()), np.arcsinh(far), rtol=1e-14, atol=1e-15)
