"""The commands about this machine's engines: `gasvm bench` and `gasvm selfcheck`."""

from typing import Any

from gasvm_gpu.cli.commands import Bench, Selfcheck
from gasvm_gpu.cli.inputs import read_data
from gasvm_gpu.cli.status import FAILED_CHECK, print_json, tell, told
from gasvm_gpu.core.settings import ENGINE_NAMES, Settings, declared_for
from gasvm_gpu.engines.agreement import trial
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.errors import EngineUnavailableError, InputError
from gasvm_gpu.evaluation.speed import JOBS, Workload, run_loop, time_fits, time_job
from gasvm_gpu.features.rows import labelled_rows, training_rows
from gasvm_gpu.report.content import Column, Paragraph, RecordTable, facts
from gasvm_gpu.report.terminal import print_blocks

SVC_SECONDS = 60.0  # the loop begins no chromosome after this
_FIGURES = {"seconds": "{:.3f}", "fits_per_second": "{:,.0f}", "over_svc": "{:.1f}x", "over_cpu": "{:.2f}x"}
_FIGURES |= {"agreement": "{:.2%}", "worst_agreement": "{:.2%}", "compile_seconds": "{:.1f}"}
_JOBS = "a default search", "a population of 10,000", "a ten-fold evaluation", "200 searches"


def bench(flags: Bench) -> None:
    if not (names := ("cpu,cuda,cuml" if flags.engines is None else flags.engines).replace(",", " ").split()):
        raise InputError("--engines names none; give some, as in --engines cpu,cuda")
    dataset, notices = read_data(flags), told()
    notices.extend(dataset.notices, f"{dataset.name}: ")
    scoring = declared_for(dataset.task)["scoring"].default
    settings = Settings(task=dataset.task, scoring=scoring, independent_rows=True, n_jobs=flags.jobs)
    rows = labelled_rows(dataset.X, dataset.y, settings, dataset.groups, dataset.order, dataset.weights)
    training_rows(rows, settings)  # refuses rows that no search could use
    work, ready, timings = Workload.of_rows(rows, flags.population, notices), [], dict[str, Any]()
    blank = dict.fromkeys([*_FIGURES, "equal_work_seconds", "jobs"])
    for name in names:
        try:
            ready.append(choose_engine(name, flags.jobs))
        except EngineUnavailableError as error:
            if flags.engines:
                raise
            timings[name] = blank | {"status": "unavailable", "detail": str(error)}
    tell("timing scikit-learn's loop")
    svc, svc_seconds = run_loop(work, SVC_SECONDS)
    for name, engine in sorted({each.name: each for each in ready}.items()):  # cpu is the first
        tell(f"checking and timing {name}")
        own = timings[name] = dict[str, Any](blank) | time_fits(engine, work, svc, flags.repeats)
        if spent := own["seconds"]:
            own |= {"fits_per_second": work.n_fits / spent, "over_svc": svc_seconds / own["equal_work_seconds"]}
            own["over_cpu"] = (cpu := timings.get("cpu", blank)["seconds"]) and cpu / spent
            own["jobs"] = {job: time_job(job, engine, rows, settings, flags.seconds) for job in JOBS if flags.seconds}
    sizes = {"rows": len(rows), "classes": work.problem.n_classes, "population": flags.population, "fits": work.n_fits}
    result = {"source": dataset.name, **sizes, "svc": {"chromosomes": len(svc), "seconds": svc_seconds}}
    (print_json if flags.json else _print_timings)(result | {"engines": timings})
    if any(timing["status"] == "disagrees" for timing in timings.values()):
        raise SystemExit(FAILED_CHECK)


def _print_timings(result: dict[str, Any]) -> None:
    def cells(own: dict[str, Any]) -> dict[str, str]:
        shown = {key.replace("_", " "): form.format(own[key]) for key, form in _FIGURES.items() if own[key] is not None}
        for label, job in zip(_JOBS, (own["jobs"] or {}).values(), strict=False):
            shown[label] = f"{'about ' * (job['share'] < 1)}{job['seconds']:,.1f} s" if job["share"] else "too long"
        return shown

    shown = {name: cells(own) for name, own in result["engines"].items() if own["status"] != "unavailable"}
    labels = dict.fromkeys(label for own in shown.values() for label in own)
    records = [{"": label} | {name: own.get(label, "") for name, own in shown.items()} for label in labels]
    loop = "scikit-learn took {seconds:.2f} s for the first {chromosomes:,}".format(**result["svc"])
    note = '"about" is scaled up from the part that ended within --seconds. "too long": no part did.'
    print_blocks([
        Paragraph("{source}: {population:,} chromosomes, {fits:,} fits; ".format(**result) + loop),
        facts({name: f"{own['status']}: {own['detail']}" for name, own in result["engines"].items()}),
        RecordTable(records, [Column.text("", ""), *(Column.number(name, name, str) for name in shown)], note=note),
    ])  # fmt: skip


def selfcheck(flags: Selfcheck) -> None:
    verdicts: dict[str, dict[str, Any]] = {}
    for name in [choose_engine(flags.engine, notices=told()).name] if flags.engine else ENGINE_NAMES:
        try:
            outcome = trial(engine := choose_engine(name))
            share, status = outcome.agreement.overall, "failed" if outcome.fault else "ok"
            finding = outcome.fault or f"its predictions equal {outcome.reference}'s on {share:.1%} of rows"
            verdicts[name] = {"status": status, "detail": f"{engine.detail}; {finding}", "agreement": share}
        except EngineUnavailableError as error:
            verdicts[name] = {"status": "unavailable", "detail": str(error), "agreement": None}
        except Exception as error:  # drivers and compilers fail in ways of their own
            verdicts[name] = {"status": "failed", "detail": f"{type(error).__name__}: {error}", "agreement": None}
        if not flags.json:
            print("{:<8} {status:<12} {detail}".format(name, **verdicts[name]), flush=True)
    if flags.json:
        print_json({"engines": verdicts})
    if any(verdict["status"] == "failed" for verdict in verdicts.values()):
        raise SystemExit(FAILED_CHECK)
