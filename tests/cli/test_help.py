import re
import subprocess
import sys

import pytest

from gasvm_gpu import GASVMClassifier, GASVMRegressor, __version__
from gasvm_gpu.cli.commands import COMMANDS
from gasvm_gpu.core.settings import DECLARED, Settings
from tests.cli.conftest import TINY


def packages_after(*commands):
    script = (
        "import sys; from gasvm_gpu.cli import run\n"
        f"assert not any(run(command) for command in {commands!r})\n"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    packages = packages_after(["--help"], *([command.__name__.lower(), "--help"] for command in COMMANDS))
    assert "typer" in packages
    assert not packages & {"numpy", "pandas", "sklearn", "numba", "scipy", "pyarrow", "matplotlib", "jinja2"}


def test_a_search_without_a_report_imports_no_plotting():
    packages = packages_after(["search", "--example", "iris", *TINY])
    assert "sklearn" in packages
    assert not packages & {"matplotlib", "jinja2"}


def test_the_estimator_takes_exactly_the_declared_settings_with_their_defaults():
    assert GASVMClassifier().get_params() == Settings().parameters()
    assert all(f"{name} : default=" in GASVMClassifier.__doc__ + GASVMRegressor.__doc__ for name in DECLARED)


def test_help_shows_every_setting_with_its_default(gasvm):
    text = " ".join(gasvm("search", "--help").out.split())
    assert all(each.flag in text for name, each in DECLARED.items() if name != "verbose")
    assert "The chance that two parents cross. [default: 0.7]" in text


def test_version_is_shown(gasvm):
    assert gasvm("--version").out == f"gasvm-gpu {__version__}\n"


@pytest.mark.parametrize("arguments", [["serach"], ["search", "--populatoin", "5"], ["predict"]])
def test_a_slip_in_the_command_exits_with_2(gasvm, arguments):
    result = gasvm(*arguments)
    assert result.status == 2
    assert "Usage:" in result.err


def test_a_dozen_flags_come_first_and_only_once(gasvm):
    text = gasvm("search", "--help").out
    first = re.findall(r"(?m)^  (--[\w-]+)", text.partition("\nOptions:")[0])
    assert len(first) == 12 and {"--target", "--out", "--report"} < {*first} and text.count("\n  --target ") == 1
