"""The report of `validate` and `judge`: verdicts first, then the evidence."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pmbayes.base.errors import listing
from pmbayes.checking.judging.assessment import Assessment
from pmbayes.report.layout import (
    NOTHING,
    TRACES,
    Card,
    Document,
    Section,
    Table,
    beside,
    number,
    sentences,
)
from pmbayes.stats.convergence import ChainStatistics
from pmbayes.workflows.reports.validation_figures import figures
from pmbayes.workflows.validation import Validation

__all__ = ["document", "figures"]

_ENGINES = {
    "pymc": "PyMC with NUTS",
    "stan": "Stan with NUTS",
    "exact": "The exact sampler",
    "given": "Given draws",
}
_CUT = 0.8  # the two kinds of ESS differ by less than this without any cut
_ROWS = 40  # of means
_Column = Callable[[Assessment], str]
_CONVERGENCE: dict[str, _Column] = {
    "R-hat": lambda own: _extremes(own.statistics)[0],
    "bulk ESS": lambda own: _extremes(own.statistics)[1],
    "tail ESS": lambda own: _extremes(own.statistics)[2],
}


def document(result: Validation) -> Document:
    """Where only some variables are shown, the worst lead."""
    samplers, summary = result.samplers, result.reference
    cards = [Card(name, own.verdict, _lines(own)) for name, own in samplers.items()]
    state = "healthy" if summary.healthy else "unhealthy"
    cards.append(Card(result.reference_name, state, [_health(result), *_search(result)]))
    distances = {"Wasserstein": _distance("wasserstein"), "MMD": _distance("mmd")}
    speed: dict[str, _Column] = {"ESS": _number("ess", ",.0f")}
    if any(own.cost for own in samplers.values()):
        speed["ESS/s"] = _number("ess_per_second")
    brief = _table(samplers, {"verdict": lambda own: own.verdict, **distances, **speed}, 2)
    costs = ""
    if result.about.actions:
        distances["total variation"] = _distance("total_variation", ".4f")
        distances["extra loss"] = _number("extra_loss", ".2g")
        costs = (
            "Total variation: between the chances of playing each action. Extra loss: of one round "
            "played on the sampler; too little exploration makes it negative. "
        )
    distances["Pareto k-hat"] = _number("pareto_k", ".2f")
    distances["importance ESS"] = _number("importance_ess", ",.0f")
    sections = [
        Section(
            "Findings",
            "Up to six for each sampler; report.json has all. The p-values are unadjusted.",
            table=_findings(samplers),
        ),
        Section(
            "Modes",
            "Each mode's share of the mass, by bridge sampling, with its standard error. Every "
            "test allows for that error.",
            table=_modes(result),
        ),
        Section(
            "Marginals",
            "The reference is filled, and each sampler is a line. With more than 11 variables, "
            "the worst are shown first. A log-likelihood or log density shows ignored data and "
            "wrong correlations that the marginals hide.",
            "marginals",
        ),
        Section(
            "ECDF differences",
            "Each sampler's ECDF minus the reference's, with a band for their ESS. A correct "
            "sampler stays inside its band, in all panels at once, about 95% of the time. The "
            "verdict's own tests are stricter about false alarms.",
            "ecdf",
        ),
        Section("Joint draws", "Up to 1,200 draws of each, over the reference's in grey.", "pairs"),
        Section(
            "Each action's chance of being best",
            "These are the chances with which Thompson sampling would play the actions.",
            "best",
        ),
        Section(
            "How wrong, and what it costs",
            "In brackets is what a correct sampler would give at the same ESS. Wasserstein: the "
            "largest distance among the marginals, in posterior sd. MMD: of the joint draws, under "
            f"a Gaussian kernel. {costs}Pareto k-hat under 0.7 means that importance weights could "
            "correct the sampler.",
            table=_table(samplers, distances),
        ),
        Section(
            "Speed and convergence",
            "ESS is the smallest of ArviZ's estimates, with repeated draws counted once. If the "
            "verdict used a much smaller ESS, the last column gives it. Times come from the calls "
            "after the first, so they exclude compilation.",
            table=_table(samplers, {**_CONVERGENCE, **speed, "ESS used": _cut}),
        ),
        Section(
            "Proposals",
            "A rejected proposal either fell outside the simplex or failed the ratio test.",
            table=_proposals(samplers),
        ),
        Section(
            "Posterior means", "Each with its Monte Carlo standard error.", table=_means(result)
        ),
        Section(
            "Problems of the chains",
            "What diagnose finds in each sampler's draws, and in the reference.",
            table=_problems(result),
        ),
        Section("The samplers' chains", TRACES, "traces"),
        Section("The reference's chains", TRACES, "chains"),
    ]
    cuts = [f"{_cut(own)} for {name}" for name, own in samplers.items() if _cut(own) != NOTHING]
    size = [] if result.about.outcomes else [f"scalar variables: {len(result.variables):,}"]
    return Document(
        f"Sampler validation: {result.about.game}",
        result.about.line(*size),
        [f"The verdicts used a smaller ESS: {listing(cuts)}."] if cuts else [],
        cards,
        brief,
        sections,
        key="In brackets: the distance that a correct sampler would have.",
    )


def _health(result: Validation) -> str:
    summary, statistics = result.reference, result.reference.monitored_statistics
    rhat, bulk, tail = _extremes(statistics)
    engine = _ENGINES.get(summary.engine, f"{summary.engine} with NUTS")
    text = (
        f"{engine}, {summary.settings.chains} chains of "
        f"{summary.settings.draws:,} draws. "
        f"R-hat at most {rhat}, bulk ESS at least {bulk}, tail ESS at least {tail}"
    )
    if summary.source:
        text = f"Your own reference, {summary.source}. {text}"
    if summary.reused:
        text = f"Reused from the cache: {text}"
    if summary.efmi is not None:
        text += f", {summary.divergences:,} divergences, E-FMI {number(summary.efmi, '.2f')}"
    if summary.healthy:
        return f"{text}."
    return f"{text}. It supports no verdict: {'; '.join(summary.problems)}. {summary.remedy}"


def _search(result: Validation) -> list[str]:
    """What the scouts found."""
    summary, table = result.reference, _modes(result)
    if table is not None:
        each = listing((f"{weight} at {where}" for where, weight in table.rows), 4, "; ")
        return [f"It has {len(table.rows)} modes: {each}.", *summary.notes]
    if summary.searched and summary.healthy and not summary.notes:
        return ["A search from dispersed starts found no other mode."]
    return summary.notes


def _findings(samplers: dict[str, Assessment]) -> Table | None:
    rows = [
        [name, finding.text, number(finding.p_value, ".0e") if finding.p_value else "< 1e-300"]
        for name, own in samplers.items()
        for finding in own.findings[:6]
    ]
    return Table(["sampler", "finding", "p-value"], rows, names=2) if rows else None


def _modes(result: Validation) -> Table | None:
    if result.reference.labels is None:
        return None
    rows = [
        [where, f"{mode.weight:.2%} ± {mode.weight_se:.2%}"]
        for where, mode in zip(result.reference.whereabouts, result.reference.modes, strict=True)
    ]
    return Table(["mode", "weight"], rows)


def _problems(result: Validation) -> Table | None:
    every: dict[str, Any] = {**result.samplers, result.reference_name: result.reference}
    rows = [[name, x.text, x.remedy] for name, own in every.items() for x in own.diagnosis]
    return Table(["draws", "problem", "what to do"], rows, names=3) if rows else None


def _lines(own: Assessment) -> list[str]:
    lines = [own.reason]
    if own.verdict == "differs" and own.approximation:
        lines.append("It is an approximation, so this is a finding and not a failure.")
    for problem in own.diagnosis if own.verdict != "match" else ():
        if not (problem.kind == "ess" and own.draws_needed):  # the reason says how many to draw
            parts = "runs" if own.are_runs else "chains"
            lines += sentences(f"its {parts} have a problem: {problem.text}", problem.remedy)
    if (second := own.own_density_verdict) and own.own_density_reason != own.reason:
        detail = "" if second == "match" else f" {own.own_density_reason}"
        lines.append(f"Against its own density: {second}.{detail}")
    if own.regret is not None:
        lines.append(own.regret.sentence())
    return lines


def _number(key: str, form: str = ".3g") -> _Column:
    """The column for one of a sampler's JSON keys."""
    return lambda own: number(getattr(own, key), form)


def _distance(key: str, form: str = ".3f") -> _Column:
    return lambda own: beside(getattr(own, key), getattr(own, f"{key}_if_correct"), form)


def _cut(own: Assessment) -> str:
    """The verdict's ESS, if it is well under ArviZ's."""
    is_cut = own.ess and own.ess_used and own.ess_used < _CUT * own.ess
    return number(own.ess_used if is_cut else None, ",.0f")


def _extremes(statistics: ChainStatistics | None) -> list[str]:
    """The largest R-hat, and the least bulk and tail ESS."""
    if statistics is None:
        return [NOTHING] * 3
    sizes = (
        number(np.fmin.reduce(ess), ",.0f") for ess in (statistics.ess_bulk, statistics.ess_tail)
    )
    return [number(statistics.rhat_of_varying, ".3f"), *sizes]


def _proposals(samplers: dict[str, Assessment]) -> Table | None:
    if not any(own.cost and own.cost.proposals for own in samplers.values()):
        return None

    def rejected(own: Assessment, why: str) -> str:
        return number(getattr(own.cost and own.cost.rejections, why, None), ",")

    columns: dict[str, _Column] = {
        "method": lambda own: own.method or NOTHING,
        "acceptance": _number("acceptance"),
        "outside": lambda own: rejected(own, "outside_simplex"),
        "failed ratio": lambda own: rejected(own, "ratio_test"),
    }
    return _table(samplers, columns, 2)


def _table(samplers: dict[str, Assessment], columns: dict[str, _Column], names: int = 1) -> Table:
    rows = [[name, *(cell(own) for cell in columns.values())] for name, own in samplers.items()]
    return Table(["sampler", *columns], rows, names)


def _means(result: Validation) -> Table:
    true, count = result.reference.statistics, len(result.variables)
    drawn = [
        (result.reference_name, true),
        *((name, own.statistics) for name, own in result.samplers.items() if own.statistics),
    ]
    rows = [
        [
            result.variables[k],
            number(true.sd[k], ".2g"),
            *(
                number(own.mean[k], ".4g") + (f" ± {own.mcse[k]:.1g}" if own.mcse[k] > 0 else "")
                for _, own in drawn
            ),
        ]
        for k in (range(count) if count <= _ROWS else result.worst_first()[:_ROWS])
    ]
    title = "variable" if count <= _ROWS else f"the worst {len(rows)} of {count:,}"
    return Table([title, "posterior sd", *(name for name, _ in drawn)], rows)
