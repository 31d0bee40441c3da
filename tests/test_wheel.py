import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {"gasvm_gpu": "gasvm_gpu", "kernels": "gasvm_gpu/kernels"}  # in the checkout, and in the wheel


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(target)
    return target


def test_the_wheel_holds_every_file_and_runs_a_search_outside_the_checkout(installed, tmp_path):
    for folder, home in FOLDERS.items():
        files = [path for path in (ROOT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        assert [path for path in files if not (installed / home / path.relative_to(ROOT / folder)).exists()] == []

    program = (
        "import sys; from gasvm_gpu.engines.cuda.device import KERNELS; print(KERNELS, file=sys.stderr);"
        "from gasvm_gpu.cli import main; main()"
    )
    search = ["search", "--example", "iris", "--engine", "sklearn", "--population", "4", "--generations", "1", "--json"]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    run = subprocess.run(
        [sys.executable, "-c", program, *search], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.splitlines()[0] == str(installed / "gasvm_gpu" / "kernels")
    assert json.loads(run.stdout)["selected"]
