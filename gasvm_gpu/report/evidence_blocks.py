"""Evidence against chance: the gain over the covariates, the permutation test and the q-values."""

from collections.abc import Iterator

import numpy as np

from gasvm_gpu.evaluation.results import Gain
from gasvm_gpu.report.content import Axis, Block, Column, Paragraph, Plot, RecordTable, Series, csv_only
from gasvm_gpu.report.feature_blocks import score_axis
from gasvm_gpu.report.formats import between, decimal, score_format, score_name
from gasvm_gpu.report.targets import Run
from gasvm_gpu.wording import counted

_USUAL_RATE, _FEWEST_SHOWN = 0.1, 5


def covariates(run: Run) -> Iterator[Block]:
    gain, show = run.search.covariate_gain if run.search else None, score_format(run.scoring)
    if (result := run.evaluation) and "covariates" in result.baselines:
        lead = result.differences["covariates"]["score"]
        gain = Gain(result.ga.score.mean, result.baselines["covariates"].score.mean, lead.mean, lead.low, lead.high)
    if gain:
        adds = "add to" if (gain.low or 0) > 0 else "are not shown to add to"
        interval = between((gain.low, gain.high), show) or "unknown"
        yield Paragraph(
            f"The other columns {adds} the covariates. Held-out {score_name(run.scoring)} is {show(gain.covariates)} "
            f"with the covariates alone and {show(gain.full)} with the full model: a gain of {show(gain.gain)} "
            f"(95% interval {interval})."
        )
        yield csv_only("covariates", [vars(gain)])


def permutations(run: Run) -> Iterator[Block]:
    if not (run.search and (test := run.search.permutation_test)):
        return
    null, show = test.null_scores, score_format(run.scoring)
    kind = "validated" if test.validated else "optimistic"
    yield Paragraph(
        f"Against chance, p = {test.p_value:.2g}. On all rows the search's {kind} {score_name(run.scoring)} is "
        f"{show(test.score)}; in {len(null):,} searches where {test.shuffling}, the median is "
        f"{show(np.median(null))} and the best {show(null.max())}."
    )
    counts, edges = np.histogram(null[np.isfinite(null)], "sqrt")
    outline = Series(edges.repeat(2), np.r_[0, counts.repeat(2), 0], "Shuffled outcomes", "grey")
    real = Series([test.score] * 2, [0, counts.max()], "Real outcomes")
    title, y = f"The search's {kind} score, against chance", Axis("Searches", "count")
    yield Plot(title, score_axis(run.scoring), y, [outline, real], name="permutations", half=True)
    yield csv_only("permutations", ({"null_score": score} for score in null.tolist()))


def q_values(run: Run) -> Iterator[Block]:
    if not (run.search and (values := run.search.q_values)):
        return
    limit = run.search.model.settings.max_fdr
    records = [{"feature": name, "q_value": q} for name, q in values.items() if not np.isnan(q)]
    records.sort(key=lambda record: values[str(record["feature"])])
    count = sum(q <= (limit or _USUAL_RATE) for q in values.values())
    rows = "the search's rows" if limit else "all rows"
    yield Paragraph(
        f"On {rows}, {count:,} of {counted(len(records), 'column')} {'is' if count == 1 else 'are'} within a false "
        f"discovery rate of {limit or _USUAL_RATE:g}."
    )
    columns = [Column.text("Column", "feature"), Column.number("q-value", "q_value", decimal)]
    note = "A q-value is the estimated share of noise among the columns that are at least as stable."
    yield RecordTable(records[: max(count, _FEWEST_SHOWN)], columns, note=note, limit=15)
    yield csv_only("q_values", records)
