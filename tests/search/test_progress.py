import io
import re
import sys
import time

from gasvm_gpu.engines import sklearn
from tests.tables import FormulaScorer, planted, quick

X, y = planted()
LAST = r"generation 30/30  best score 0\.\d{4}  \d features?  [\d,]+ fits/s  0:00:00 left"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_search_is_silent_by_default(batches, capsys):
    quick().fit(X, y)
    assert capsys.readouterr() == ("", "")


def test_without_a_terminal_there_are_a_few_plain_lines(batches, capsys, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: len(batches) / 5)
    quick(verbose=1, max_generations=30).fit(X, y)
    out, err = capsys.readouterr()
    engine, *lines = err.splitlines()
    assert (out, engine) == ("", "engine: sklearn (1 thread)")
    assert lines[0].startswith("generation 1/30")
    assert re.fullmatch(LAST, lines[-1])
    assert 3 <= len(lines) <= 5
    assert "\x1b" not in err


def test_a_terminal_gets_a_bar_and_standard_output_stays_where_it_was(batches, capsys, monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    quick(verbose=True, max_generations=30).fit(X, y, callback=lambda row: print(row.generation))
    assert re.search(LAST, terminal.getvalue())
    assert "━" in terminal.getvalue()
    assert terminal.getvalue().count("\x1b[?25l") == terminal.getvalue().count("\x1b[?25h") == 1  # the cursor is back
    assert capsys.readouterr().out.split() == [str(number) for number in range(1, 31)]


def test_a_resumed_search_shows_where_it_stands(batches, capsys, tmp_path):
    quick().fit(X, y, checkpoint=tmp_path / "run")
    quick(verbose=1).fit(X, y, checkpoint=tmp_path / "run")
    assert "generation 3/3" in capsys.readouterr().err


def test_the_rate_and_the_time_left_follow_the_pace_of_this_run(batches, capsys, monkeypatch, tmp_path):
    quick(max_generations=5).fit(X, y, checkpoint=tmp_path / "run")
    batches.clear()
    monkeypatch.setattr(time, "monotonic", lambda: 4.0 * len(batches))
    quick(verbose=1, max_generations=10).fit(X, y, checkpoint=tmp_path / "run")
    line = next(line for line in capsys.readouterr().err.splitlines() if line.startswith("generation 7/10"))
    n_fits = sum(len(candidates) * task.folds.n_splits for candidates, task in batches[:2])
    assert line.endswith(f"  {n_fits / 8:.0f} fits/s  0:00:12 left")


def test_a_long_first_generation_is_not_silent(capsys, monkeypatch):
    class Slow(FormulaScorer):
        def score_job(self, job, poll):
            for _ in range(25):
                now[0] += 1
                poll(40)
            return super().score_job(job, lambda n_fits: None)

    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(sklearn, "SklearnScorer", Slow)
    quick(verbose=1).fit(X, y)
    assert capsys.readouterr().err.splitlines()[1:3] == ["searching  40 fits/s"] * 2
