"""What programs and scripts may rely on. Later releases add to these lists, and take nothing from them."""

import dataclasses
import inspect
from operator import attrgetter

import pytest
import typer

import gasvm_gpu
from gasvm_gpu import errors
from gasvm_gpu.cli.commands import app
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.tables import named, planted, quick

# The arguments that may be given by position, in their order, and then those given by name.
SIGNATURES = {
    "GASVMClassifier": (
        "",
        "population_size max_generations patience max_time selection crossover crossover_rate mutation_rate n_elites "
        "initial_density C_range gamma_range parameter_bits parameter_scale scoring accuracy_weight feature_weight "
        "feature_penalty feature_costs cv resample_folds sample_size class_weight pos_label max_features "
        "keep_features feature_groups categorical_features probability engine n_jobs scheduler random_state verbose",
    ),
    "GASVMClassifier.paper": ("", ""),
    "GASVMClassifier.fit": ("self X y groups checkpoint callback", ""),
    "GASVMClassifier.refit": ("self X y groups", "size cost"),
    "GASVMClassifier.predict": ("self X", ""),
    "GASVMClassifier.predict_proba": ("self X", ""),
    "GASVMClassifier.decision_function": ("self X", ""),
    "GASVMClassifier.transform": ("self X", ""),
    "GASVMClassifier.score": ("self X y", ""),
    "GASVMClassifier.get_support": ("self", ""),
    "GASVMClassifier.get_feature_names_out": ("self", ""),
    "GASVMRegressor": ("", "epsilon_range kernel degree coef0 final_fit scoring"),
    "GASVMRegressor.fit": ("self X y groups checkpoint callback", "sample_weight"),
    "GASVMRegressor.refit": ("self X y groups", "size cost sample_weight"),
    "GASVMRegressor.predict_interval": ("self X coverage", ""),
    "GASVMSurvival": ("", "epsilon_range kernel column_weights covariates max_fdr independent_rows"),
    "GASVMSurvival.predict_survival": ("self X", ""),
    "GASVMClassifier.explain": ("self X", ""),
    "permutation_test": ("model X y n_permutations groups", "checkpoint sample_weight"),
    "q_values": ("model X y groups", "checkpoint sample_weight"),
    "cross_validate_batch": (
        "X y C gamma masks",
        "cv groups class_weight scale engine tol max_iter n_jobs return_predictions return_decision "
        "epsilon kernel degree coef0 sample_weight C_path",
    ),
    "evaluate": ("model X y cv protocol groups checkpoint random_state", "repeats"),
    "read_table": ("path target", "ignore format separator decimal header skip_rows encoding sheet"),
    "save": ("model path", ""),
    "load": ("path", ""),
    "to_onnx": ("model", ""),
}
FITTED = "C_ gamma_ support_ search_score_ fitness_ history_ front_ engine_ classes_ n_features_in_ feature_names_in_"
HISTORY = "generation best_fitness mean_fitness best_score n_features C gamma n_unconverged"
FRONT = "n_features cost optimistic_score fitness C gamma winner features"
BATCH = "confusion converged n_iter predictions decision"
EVALUATION = "protocol ga grid wilcoxon_p wilcoxon_note folds features stability front"
METHOD = "score accuracy precision sensitivity specificity f1 auc n_features pooled"

READING = "--example --format --separator --decimal --header --no-header --skip-rows --encoding --sheet --target --json"
VIEWS = "--json --report --results --quiet"
SEARCHING = (
    f"{READING} {VIEWS} --ignore --groups --order-by --test --checkpoint --preset --population --generations "
    "--patience --max-time --selection --crossover --crossover-rate --mutation-rate --n-elites --initial-density "
    "--C-range --gamma-range --parameter-bits --parameter-scale --scoring --accuracy-weight --feature-weight "
    "--feature-penalty --feature-costs --cv --resample-folds --no-resample-folds --sample-size --class-weight "
    "--pos-label --max-features --keep-features --feature-groups --categorical-features --probability "
    "--no-probability --engine --jobs --scheduler --seed "
    "--task --weights --kernel --degree --coef0 --epsilon-range --final-fit "
    "--event --independent-rows --column-weights --covariates --max-fdr --threshold"
)
COMMANDS = {  # the arguments in their order, and the flags
    "search": ("file", f"{SEARCHING} --out --holdout --permutations --q-values"),
    "evaluate": ("file", f"{SEARCHING} --folds --repeats --protocol"),
    "predict": (
        "model file",
        f"{READING} --out --id --decision --threshold --interval --pos-label --reasons --horizon",
    ),
    "refit": ("model file", f"{READING} --out --size --cost --groups"),
    "inspect": ("file", f"{READING} --ignore --groups --order-by --categorical-features"),
    "reproduce": (
        "",
        f"{VIEWS} --data --download --only --protocol --quick --population --generations --accuracy-weight "
        "--weight-study --no-weight-study --seed --checkpoint --engine --jobs",
    ),
    "export": ("model", "--onnx"),
    "selfcheck": ("", "--engine --json"),
    "bench": ("file", f"{READING} --ignore --engines --population --repeats --jobs"),
}


def lacking(promised, present):
    return set(promised.split()) - set(present)


def test_every_exported_name_is_listed_here():
    assert set(gasvm_gpu.__all__) == {name for name in SIGNATURES if "." not in name} | {"Strategy"}
    assert {"start", "ask", "tell"} <= set(vars(gasvm_gpu.Strategy))


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_places(name):
    in_order, by_name = SIGNATURES[name]
    parameters = inspect.signature(attrgetter(name)(gasvm_gpu)).parameters
    positional = [key for key, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert positional[: len(in_order.split())] == in_order.split()
    assert not lacking(by_name, parameters)


def test_errors_keep_their_bases():
    assert issubclass(errors.InputError, ValueError)
    assert issubclass(errors.EngineUnavailableError, RuntimeError)
    assert issubclass(errors.SearchWarning, UserWarning)


def test_results_keep_their_attributes():
    X, y = planted(n_columns=3)
    model = quick(feature_costs=[1, 2, 3], max_generations=1).fit(named(X), y)
    assert not lacking(FITTED, vars(model)) | lacking(HISTORY, model.history_) | lacking(FRONT, model.front_)
    assert not lacking(BATCH, dataclasses.asdict(gasvm_gpu.cross_validate_batch(X, y, 1, 1, engine="sklearn")))
    result = gasvm_gpu.evaluate(model, X, y, cv=2)
    assert not lacking(EVALUATION, vars(result)) | lacking(EVALUATION, result.to_dict())
    assert not lacking(METHOD, vars(result.ga)) | lacking(METHOD, result.to_dict()["grid"])
    assert not lacking("mean std", vars(result.ga.accuracy))


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_keep_their_arguments_and_flags(name):
    arguments, flags = COMMANDS[name]
    parameters = typer.main.get_command(app).commands[name].params
    words = [word for each in parameters for word in (*each.opts, *each.secondary_opts)]
    assert [word for word in words if not word.startswith("-")] == arguments.split()
    assert not lacking(flags, words)
