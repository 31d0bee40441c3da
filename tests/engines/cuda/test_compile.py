"""NVRTC, the compiler that CuPy uses, accepts every kernel for every kind of card, with no register spilled."""

import re

import pytest

from gasvm_gpu.engines.cuda import islands, scorer
from gasvm_gpu.engines.cuda.device import KERNELS
from gasvm_gpu.engines.cuda.workspace import TUNING, VARIANTS
from tests.emulator.fixtures import skip_outside_ci
from tests.emulator.nvrtc import ARCHITECTURES, CompileError, compile_for, is_installed

PROGRAMS = (islands.PROGRAM, scorer.PROGRAM, *(variant.program for variant in VARIANTS))

CROWDED = """
extern "C" __global__ void __launch_bounds__(1024, 1) crowded(double* values, int rounds) {
    double held[48];  // 96 registers, where a block this large leaves a thread 64
    for (int i = 0; i < 48; ++i) held[i] = values[threadIdx.x + 1024 * i];
    while (rounds--) {
        for (int i = 0; i < 48; ++i) held[i] *= held[(i + 7) % 48];
    }
    for (int i = 0; i < 48; ++i) values[threadIdx.x + 1024 * i] = held[i];
}
"""


@pytest.fixture(scope="module")
def nvrtc():
    if not is_installed():
        skip_outside_ci("the compile check needs cuda-bindings and nvidia-cuda-nvrtc")


def check(compiled):
    assert compiled.kernels, "the compiler reported no kernel"
    assert not compiled.warnings
    spills = {name: usage.spill_bytes for name, usage in compiled.kernels.items() if usage.spill_bytes}
    assert not spills, f"registers spill: {spills}"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.files[-1])
def test_every_program_compiles_without_spills(nvrtc, program, architecture):
    check(compile_for(program.source(), architecture))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("tier", TUNING.tiers, ids=lambda tier: str(tier.threads))
def test_the_solver_keeps_to_what_the_launch_plans_for(nvrtc, tier, architecture):
    usage = compile_for(tier.program.source(), architecture).kernels["solve"]
    assert usage.shared_bytes <= tier.static_shared_bytes
    assert usage.registers * tier.threads_per_multiprocessor <= 65536
    assert usage.stack_bytes == 0


def test_a_spill_fails_the_check(nvrtc):
    with pytest.raises(AssertionError, match="registers spill"):
        check(compile_for(CROWDED, 90))


def test_what_nvrtc_lacks_fails_the_check(nvrtc):
    with pytest.raises(CompileError, match="INFINITY"):
        compile_for('extern "C" __global__ void fill(float* x) { *x = INFINITY; }', 90)


def test_every_kernel_file_belongs_to_a_program():
    assert {path.name for path in KERNELS.glob("*.cu*")} == {name for program in PROGRAMS for name in program.files}


def test_only_an_explicit_multiply_add_is_fused(nvrtc):
    """Fitness and the wheel must give NumPy's bits. The emulator never fuses, so only NVRTC's output can show this."""
    planted = """
        extern "C" __global__ void written_out(double* x) { x[0] = x[1] * x[2] + x[3]; }
        extern "C" __global__ void asked_for(double* x) { x[0] = fma(x[1], x[2], x[3]); }
    """
    ptx = "".join(compile_for(source, 90).ptx for source in (islands.PROGRAM.source(), planted))
    parts = re.split(r"\.entry (\w+)", ptx)[1:]
    fusible = re.compile(r"\b(fma\.\w+|mul)\.f64")  # a product that names no rounding may yet be fused
    found = {name for name, body in zip(parts[::2], parts[1::2], strict=True) if fusible.search(body)}
    assert found == {"asked_for", "decode"}  # the latter inside exp2
