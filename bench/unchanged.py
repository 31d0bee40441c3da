"""Seeded results and timings of the genetic search, held against those of an earlier commit.

    python -m bench.unchanged --record    # write down what the commit gives
    python -m bench.unchanged             # exit status 1 if this checkout gives anything else, or is 5% slower

Results depend on the processor's vector width, so the earlier commit is run here again, in turns with this checkout.
The cases use only the public interface, which both have.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from bench.datasets import read_set
from bench.record import Record, figure, print_table

RELEASE = "5beb3cc"
TOLERATED_SLOWDOWN = 1.05
CASES = ("default", "paper", "costs", "groups", "many classes", "sampled", "evaluate")
_ROOT = Path(__file__).parents[1]


def run_case(case: str) -> dict[str, Any]:
    import numpy as np

    from gasvm_gpu import GASVMClassifier, evaluate

    def model(make: Any = GASVMClassifier, **settings: Any) -> Any:
        released = {"strategy": "genetic", "scaling": "minmax"}.items()
        known = {name: value for name, value in released if name in GASVMClassifier().get_params()}
        return make(random_state=0, engine="cpu", **known, **settings)

    name, estimator = {
        "default": ("australian", model()),
        "paper": ("ionosphere", model(GASVMClassifier.paper, max_generations=10)),
        "costs": ("heart", model(feature_costs=np.arange(1.0, 14.0), probability=True)),
        "groups": ("sonar", model(class_weight={"M": 1, "R": 2}, scoring="balanced_accuracy")),
        "many classes": ("vowel", model(population_size=40, max_generations=10)),
        "sampled": ("satimage", model(population_size=30, max_generations=6, sample_size=800)),
        "evaluate": ("heart", model(population_size=40, max_generations=10)),
    }[case]
    X, y = read_set(name)
    model(population_size=2, max_generations=1).fit(X[::7], y[::7])  # loads the solver
    started = time.perf_counter()
    if case == "evaluate":
        result = evaluate(estimator, X, y, cv=4).to_dict()
        seconds = time.perf_counter() - started
        folds = [
            [fold[method][key] for key in ("C", "gamma", "auc")]
            for fold in result["folds"]
            for method in ("ga", "grid")
        ]
        return {"seconds": seconds, "result": {"folds": folds, "features": result["features"]}}
    estimator.fit(X, y, groups=np.arange(len(y)) // 3 if case == "groups" else None)
    seconds = time.perf_counter() - started
    front = estimator.front_[["n_features", "optimistic_score", "fitness", "C", "gamma", "winner"]]
    history = estimator.history_[["best_fitness", "mean_fitness", "best_score", "n_features", "C", "gamma"]]
    answers = estimator.predict_proba(X) if estimator.probability else estimator.decision_function(X)
    arrays = {"front": front.to_numpy(float), "history": history.to_numpy(float), "answers": answers}
    result = {name: getattr(estimator, name) for name in ("C_", "gamma_", "search_score_", "fitness_")}
    result |= {name: hashlib.sha256(array.tobytes()).hexdigest()[:16] for name, array in arrays.items()}
    return {"seconds": seconds, "result": result | {"selected": np.flatnonzero(estimator.support_).tolist()}}


def run_in(checkout: Path, case: str) -> dict[str, Any]:
    """With that checkout's package, and this one's cases."""
    command = [sys.executable, "-P", "-m", "bench.unchanged", "--case", case]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (checkout, _ROOT)))}
    return dict(json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--record", action="store_true")
    parser.add_argument(
        "--repeats", type=int, default=3, help="The quickest counts. With 0, results alone are held against the record."
    )
    parser.add_argument("--case", choices=CASES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        with warnings.catch_warnings(action="ignore"):
            print(json.dumps(run_case(arguments.case)))
        return
    record, rows, passed = Record(f"results_at_{arguments.commit}", "full"), [], True
    if not arguments.repeats and not record.entries:
        raise SystemExit("the record is of another machine or other versions; run with --record first")
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", arguments.commit, "gasvm_gpu", "kernels"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for case in CASES:
            checkouts = [Path(folder)] if arguments.record else [Path(folder), _ROOT]
            turns = [[run_in(checkout, case) for checkout in checkouts] for _ in range(arguments.repeats)]
            runs = [min(each, key=lambda run: run["seconds"]) for each in zip(*turns, strict=True)]
            if arguments.record:
                record.add(case, runs[0])
                continue
            before, now = runs or (record.entries[case], run_in(_ROOT, case))
            changed = ", ".join(name for name, value in before["result"].items() if value != now["result"][name])
            ratio = now["seconds"] / before["seconds"]
            passed &= not changed and (not runs or ratio <= TOLERATED_SLOWDOWN)
            rows.append((case, f"DIFFERENT: {changed}" if changed else "equal", figure(ratio) if runs else "not timed"))
    if rows:
        print_table(f"Against {arguments.commit}", ("Case", "Result", "Time now over then"), rows)
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
