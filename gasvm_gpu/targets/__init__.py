"""What is predicted. Each kind of outcome is one module behind `Target`, so that no other code asks which it is."""

from typing import Any

from gasvm_gpu.core.settings import CLASSIFICATION
from gasvm_gpu.targets.classes import Classes
from gasvm_gpu.targets.measurements import Measurements
from gasvm_gpu.targets.survival import Survival
from gasvm_gpu.targets.target import Target

KINDS: dict[str, type[Target]] = {kind.task: kind for kind in (Classes, Measurements, Survival)}


def target_of(y: Any, n_rows: int, sample_weight: Any = None, task: str = CLASSIFICATION) -> Target:
    """From what the user gives. Outcomes that cannot be learnt are refused."""
    target = KINDS[task].of(y, n_rows, sample_weight)
    target.require_variety()
    return target
