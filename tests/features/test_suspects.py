import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.reading import EXAMPLES, describe, example_dataset, read_dataset
from gasvm_gpu.features.suspects import suspect_columns
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.source import ReadOptions

RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 2, 400).astype(np.int32)


def suspects(X, labels=LABELS):
    table = as_table(X)
    return suspect_columns(table, fit_encoding(table), labels)


@pytest.mark.parametrize(
    ("name", "values", "finding"),
    [
        ("n", RNG.permutation(400), "looks like an id"),
        ("PatientID", RNG.integers(0, 10**5, 400), "looks like an id"),
        ("joined", RNG.integers(45000, 45400, 400), "looks like dates"),
        ("opened", 20240000 + 100 * RNG.integers(1, 13, 400) + RNG.integers(1, 29, 400), "looks like dates"),
        ("Case No.", RNG.integers(0, 10**5, 400), "looks like an id"),
        ("account", RNG.integers(10**11, 10**12, 400), "looks like an id"),
        ("copy", LABELS, "gives the label away"),
        ("paid", LABELS * 5 + RNG.random(400), "gives the label away"),
        ("nearly", np.where(np.arange(400) == 3, 1 - LABELS, LABELS), "gives the label away"),
        ("outcome", np.where(LABELS, "died", RNG.choice(["home", "ward"], 400)), "gives the label away"),
        ("flag", np.where(LABELS, "true", "false"), "gives the label away"),
        ("days", np.where(LABELS, RNG.random(400), np.nan), "gives the label away"),
    ],
)
def test_a_suspect_column_is_named(name, values, finding):
    (warning,) = suspects(pd.DataFrame({"noise": RNG.random(400), name: values}))
    assert warning.startswith(f"column {name!r} {finding}")
    assert "--" not in warning


def test_prices_and_strong_predictors_draw_no_warning():
    X = {"income": RNG.integers(20_000, 200_000, 400), "lipid": LABELS * 3 + RNG.normal(size=400)}
    X |= {"budget": RNG.integers(19_500_000, 20_900_000, 400).round(-4), "no_of_visits": RNG.integers(0, 10**4, 400)}
    assert suspects(pd.DataFrame(X)) == []


def test_chance_in_tiny_or_wide_tables_draws_no_warning():
    assert suspects(np.arange(8)[:, None], np.int32([0] * 4 + [1] * 4)) == []
    assert suspects(np.random.default_rng(1).random((40, 2000)), np.int32([0] * 38 + [1] * 2)) == []


def test_small_tables_of_ages_and_clusters_draw_no_warning_but_a_copy_of_the_label_does():
    labels = np.arange(32, dtype=np.int32) % 2
    for rng in map(np.random.default_rng, range(50)):
        assert suspects(np.c_[rng.integers(20, 65, (32, 3)), 10 * labels + rng.random(32)], labels) == []
    assert len(suspects(labels[:, None], labels)) == 1


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_draw_no_warning(name):
    dataset = example_dataset(name)
    assert describe(dataset, fit_encoding(as_table(dataset.X)))["warnings"] == []


def test_the_target_in_another_unit_is_said_to_give_it_away():
    y = (25 + 6 * np.random.default_rng(2).normal(size=400)).round(1)
    (warning,) = suspects(pd.DataFrame({"noise": RNG.random(400), "other_unit": (145 * y).round()}), y)
    assert warning.startswith("column 'other_unit' gives the target away")


def test_a_target_with_nearly_as_many_classes_as_rows_is_pointed_out():
    (warning,) = suspects(RNG.random((24, 2)), np.arange(24, dtype=np.int32) % 20)
    assert "20 classes in 24 rows" in warning


@pytest.mark.parametrize("name", ["paper/german", "paper/australian", "paper/vehicle", "more/kc1", "scale/spambase"])
def test_public_tables_draw_no_warning(data_dir, name):
    dataset = read_dataset(data_dir / f"{name}.csv", ReadOptions(), {})
    assert (dataset.notices, describe(dataset, fit_encoding(as_table(dataset.X)))["warnings"]) == ((), [])
