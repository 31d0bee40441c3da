"""The emulator runs sound kernels as a card would, and catches planted faults."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.cuda.program import Program
from tests.emulator import KernelError, Order

PLANTED = Program((str(Path(__file__).with_name("planted.cu")),))

FAULTS = {
    **dict.fromkeys(
        ["mirror", "broadcast_twice", "from_first", "swap_lanes", "swap_warps", "trust_shuffle", "tally"],
        "missing barrier",
    ),
    "leave_early": "barrier at planted.cu:.* only some",
    "two_barriers": "barriers at .* only some",
    "half_shuffle": "warp operation at planted.cu:.* only some",
    "past_global": "out of bounds: store of 4 bytes at byte 256 .* global one of 256",
    "before_global": "out of bounds: store of 4 bytes at byte -4",
    "far_global": "out of bounds: load",
    "null_global": "out of bounds: store",
    "past_static": "out of bounds: store of 4 bytes at byte 256 .* shared",
    "past_dynamic": "out of bounds: store of 4 bytes at byte 256 .* shared",
    "past_local": "out of bounds: index 4",
    "misaligned": "misaligned",
    "divide": "division by zero",
}


def run(name, faulty):
    out = cupy().zeros(64, np.int32)
    PLANTED.launch(name, 1, 64, out, faulty, shared_bytes=256)
    return out.get()


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_in_every_order_and_its_mended_twin_runs(emulator, name):
    for emulator.order in Order:
        with pytest.raises(KernelError, match=FAULTS[name]):
            run(name, faulty=True)
        run(name, faulty=False)


def test_a_race_is_reported_with_both_lines(emulator):
    emulator.order = Order.FORWARD
    with pytest.raises(KernelError, match=r"at planted.cu:6\n  at planted.cu:8"):
        run("mirror", faulty=True)


def test_the_orders_alone_show_a_missing_barrier(emulator):
    emulator.find_races = False
    outcomes = {}
    for emulator.order in Order:
        outcomes[emulator.order] = {bool((run("from_first", faulty=True) == 7).all()) for _ in range(10)}
    assert outcomes[Order.FORWARD] == {True}
    assert outcomes[Order.REVERSE] == {False}
    assert False in outcomes[Order.SHUFFLED]


def test_every_order_runs_each_thread_of_each_block_once(emulator):
    seen = []
    for emulator.order in Order:
        out = cupy().empty(5 * 37, np.int32)
        PLANTED.launch("arrivals", 5, 37, cupy().zeros(1, np.int32), out)
        seen.append(out.get().tolist())
    forward, reverse, shuffled = seen
    assert forward == reverse[::-1] == sorted(shuffled) == list(range(5 * 37))
    assert shuffled not in (forward, reverse)


def test_new_memory_is_poisoned_for_each_block(emulator):
    out = cupy().zeros(6, np.float32)
    PLANTED.launch("stale", 3, 1, out, shared_bytes=4)
    assert np.isnan(out.get()).all()
    assert np.isnan(cupy().empty(3, np.float64).get()).all()


def check_collectives():
    values = np.random.default_rng(0).integers(-5, 5, 64).astype(np.int32)
    out = cupy().empty((12, 2, 32), np.int64)
    PLANTED.launch("collectives", 1, 64, cupy().asarray(values), out)
    x, lane = values.reshape(2, 32), np.arange(32)
    expected = [
        x[:, [5]],
        x[:, np.where(lane < 3, lane, lane - 3)],
        x[:, np.where(lane % 8 < 5, lane + 3, lane)],
        x[:, lane ^ 9],
        (x > 0) @ 2 ** lane[:, None],
        (x[:, :, None] == x[:, None]) @ 2**lane,
        *(reduce(x, axis=1, keepdims=True) for reduce in (np.sum, np.min, np.max)),
        *((x > 0).sum(), 1, 0),
    ]
    assert_array_equal(out.get(), [np.broadcast_to(result, (2, 32)) for result in expected])


def test_shuffles_votes_and_reductions_give_cudas_results(emulator):
    check_collectives()
    assert (emulator.counters.shuffles, emulator.counters.barriers) == (2 * 9, 3)


def test_the_portable_switch_runs_kernels_and_survives_a_fault(emulator):
    emulator.portable_fibers = True
    with pytest.raises(KernelError, match="only some"):
        run("leave_early", faulty=True)
    check_collectives()


def test_traffic_is_counted(emulator):
    assert_array_equal(run("mirror", faulty=False), np.arange(64)[::-1])
    counted = {name: count for name, count in vars(emulator.counters).items() if count}
    assert counted == dict.fromkeys(["launches", "barriers", "synchronisations"], 1) | dict.fromkeys(
        ["global_stored_bytes", "shared_stored_bytes", "shared_loaded_bytes", "downloaded_bytes"], 256
    )
