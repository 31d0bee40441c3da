"""The whole method in plain NumPy: slow, and short enough to check by eye. svm/dual.py states the problem."""

import numpy as np

from gasvm_gpu.svm.dual import pulls
from gasvm_gpu.svm.kernels import Floats


def solve(K: Floats, p: Floats, lower: Floats, upper: Floats, tol: float, epsilon: float = 0.0) -> tuple[Floats, float]:
    """b and the bias, by sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005).

    Each step raises one coefficient and lowers another by as much, which keeps their sum at zero.
    """
    b, gradient, diagonal = np.zeros(len(p)), -p, K.diagonal()
    while True:
        rising, falling = pulls(b, gradient, lower, upper, epsilon)
        if not rising.max() - falling.min() >= tol:
            break
        i = rising.argmax()
        # Raising i and lowering j by t gains gap * t - curvature * t^2 / 2, which is most at t = gap / curvature.
        gap = np.maximum(rising[i] - falling, 0)
        curvature = np.maximum(diagonal[i] + diagonal - 2 * K[i], 1e-12)  # equal rows have none
        j = (gap**2 / curvature).argmax()
        end_i, end_j = 0.0 if b[i] < 0 else upper[i], 0.0 if b[j] > 0 else lower[j]
        room_i, room_j = end_i - b[i], b[j] - end_j
        step = min(gap[j] / curvature[j], room_i, room_j)
        b[i] = end_i if step == room_i else b[i] + step  # exactly on its bound, whatever the rounding
        b[j] = end_j if step == room_j else b[j] - step
        gradient = gradient - step * (K[i] - K[j])

    # Rows that are at no bound lie on the margin, where the gradient is the bias. Without any, it has a range.
    free = rising == falling
    return b, float(rising[free].mean() if free.any() else (rising.max() + falling.min()) / 2)
