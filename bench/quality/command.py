"""Held-out scores of the search and its baselines, for classes, measurements and survival.

It runs what the stored results lack, seed after seed, and then prints all of them. A search's results lapse when its
source changes. Processes that are started with the same flags share the work.
"""

import argparse
import sys
from contextlib import nullcontext
from functools import partial
from importlib.metadata import PackageNotFoundError

from threadpoolctl import threadpool_limits

from bench import checkouts, timed_fit
from bench.quality.cases import CASES, GROUPS
from bench.quality.methods import BASELINES, DEFAULTS, EARLIER, METHODS, configuration, measure, seeds_for
from bench.quality.store import Store
from bench.quality.tables import plot_success, print_tables
from bench.record import RESULTS

_ALL_SEEDS = range(max(case.n_seeds for case in CASES.values()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench quality", description=__doc__)
    cases, methods = [*GROUPS, *CASES], ", ".join(METHODS) + "; with none, it only prints"
    parser.add_argument("--cases", nargs="+", choices=cases, default=GROUPS, metavar="CASE", help=", ".join(cases))
    parser.add_argument(
        "--methods", nargs="*", choices=METHODS, default=(DEFAULTS, *BASELINES), metavar="M", help=methods
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=_ALL_SEEDS, metavar="SEED", help="from 0")
    parser.add_argument("--again", action="store_true", help="first drop the stored results of these runs")
    parser.add_argument("--plot", metavar="FILE", help="draw how often the joint columns are found, against fits")
    options, store = parser.parse_args(), Store(RESULTS / "quality.jsonl")
    if EARLIER in options.methods and not checkouts.EARLIER:
        parser.error("the method earlier needs GASVM_EARLIER, the folder of that release's checkout")
    try:
        configurations = {method: configuration(method) for method in options.methods}
    except PackageNotFoundError as error:
        parser.error(f"the peer {error.name} is not installed; install bench/requirements.txt")
    names = [name for each in options.cases for name in GROUPS.get(each, [each])]
    runs = [(name, method, seed) for seed in options.seeds for name in names for method in options.methods]
    runs = [run for run in runs if run[2] in seeds_for(*run[:2])]
    if options.again:
        store.forget(runs)
    release = checkouts.fitter(checkouts.EARLIER) if checkouts.EARLIER and EARLIER in options.methods else nullcontext()
    with threadpool_limits(1), release as earlier:
        if runs:
            timed_fit.warm_up()
        for run in runs:
            if figures := store.complete(run, configurations[run[1]], partial(measure, *run, earlier)):
                print(*run, figures, file=sys.stderr, flush=True)
    print_tables(store, names, options.seeds)
    if options.plot:
        plot_success(store, options.plot)
