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
from pmbayes.workflows.reports import estimates
from pmbayes.workflows.reports.validation_figures import figures
from pmbayes.workflows.validation import Validation

__all__ = ["document", "figures"]

_ENGINES = {
    "pymc": "PyMC with NUTS",
    "stan": "Stan with NUTS",
    "nutpie": "nutpie's NUTS on the model's gradient",
    "exact": "The exact sampler",
    "given": "Given draws",
}
_VERBS = {
    "match": ("matches the posterior", "match the posterior"),
    "differs": ("differs from the posterior", "differ from the posterior"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
}
_GOOD_ENOUGH = {
    True: "is good enough for",
    False: "is not good enough for",
    None: "is undecided for",
}
_REDUCED = 0.8  # of ArviZ's ESS. The two estimates differ by less unless the verdict's was cut.
_ROWS = 40  # in the table of means
_Column = Callable[[Assessment], str]
_CONVERGENCE: dict[str, _Column] = {
    "R-hat": lambda x: _extremes(x.statistics)[0],
    "bulk ESS": lambda x: _extremes(x.statistics)[1],
    "tail ESS": lambda x: _extremes(x.statistics)[2],
}


def document(result: Validation) -> Document:
    """The verdicts, then the evidence. Where only some variables fit, the worst are shown."""
    samplers, reference = result.samplers, result.reference
    cards = [Card(name, x.verdict, _lines(x)) for name, x in samplers.items()]
    state = "healthy" if reference.healthy else "unhealthy"
    cards.append(Card(result.reference_name, state, [_health(result), *_search(result)]))
    distances = {"Wasserstein": _distance("wasserstein"), "MMD": _distance("mmd")}
    speed: dict[str, _Column] = {"ESS": _number("ess", ",.0f")}
    if any(x.cost for x in samplers.values()):
        speed["ESS/s"] = _number("ess_per_second")
    brief = _table(samplers, {"verdict": lambda x: x.verdict, **distances, **speed}, 2)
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
        estimates.section(result),
        Section(
            "Findings",
            "Up to six for each sampler, with each variable's clearest first; report.json has all."
            " The p-values are unadjusted.",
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
            f"a Gaussian kernel. {costs}Pareto k-hat under 0.7 means that importance weights can "
            "correct the sampler, as they do in the estimates above.",
            table=_table(samplers, distances),
        ),
        Section(
            "Speed and convergence",
            "ESS is the smallest of ArviZ's estimates, with repeated draws counted once. If the "
            "verdict used a much smaller ESS, the last column gives it. Times come from the calls "
            "after the first, so they exclude compilation.",
            table=_table(samplers, {**_CONVERGENCE, **speed, "ESS used": _reduced_ess}),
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
    size = [] if result.about.outcomes else [f"scalar variables: {len(result.variables):,}"]
    return Document(
        f"Sampler validation: {result.about.game}",
        result.about.line(*size),
        _answers(result),
        cards,
        brief,
        sections,
        key="In brackets: the distance that a correct sampler would have.",
        more_brief=estimates.for_terminal(result),
    )


def _answers(result: Validation) -> list[str]:
    """The sentences that open the page and close the terminal's output."""
    clauses = []
    for verdict, (one, many) in _VERBS.items():
        if names := [name for name, x in result.samplers.items() if x.verdict == verdict]:
            subject = " and ".join(filter(None, [listing(names[:-1]), names[-1]]))
            clauses.append(f"{subject} {many if len(names) > 1 else one}")
    answers = [
        f"{name} {_GOOD_ENOUGH[answer]} {key}: {(x.accuracy_reasons or {})[key]}."
        for name, x in result.samplers.items()
        for key, answer in (x.good_enough or {}).items()
    ]
    return [*answers, f"{'; '.join(clauses)}."]


def _health(result: Validation) -> str:
    reference = result.reference
    rhat, bulk, tail = _extremes(reference.monitored_statistics)
    engine = _ENGINES.get(reference.engine, f"{reference.engine} with NUTS")
    text = (
        f"{engine}, {reference.settings.chains} chains of {reference.settings.draws:,} draws. "
        f"R-hat at most {rhat}, bulk ESS at least {bulk}, tail ESS at least {tail}"
    )
    if reference.source:
        text = f"Your own reference, {reference.source}. {text}"
    if reference.reused:
        text = f"Reused from the cache: {text}"
    if reference.efmi is not None:
        text += f", {reference.divergences:,} divergences, E-FMI {number(reference.efmi, '.2f')}"
    if reference.healthy:
        return f"{text}."
    return f"{text}. It supports no match: {'; '.join(reference.problems)}. {reference.remedy}"


def _search(result: Validation) -> list[str]:
    """What the search for modes found."""
    reference, table = result.reference, _modes(result)
    if table is not None:
        each = listing((f"{weight} at {where}" for where, weight in table.rows), 4, "; ")
        return [f"It has {len(table.rows)} modes: {each}.", *reference.notes]
    if reference.is_marginal:
        return [
            "The model is large, so only these variables were kept and checked for convergence, "
            "and no other modes were searched for."
        ]
    if reference.searched and reference.healthy and not reference.notes:
        return ["A search from dispersed starts found no other mode."]
    return reference.notes


def _findings(samplers: dict[str, Assessment]) -> Table | None:
    rows = [
        [name, finding.text, number(finding.p_value, ".0e") if finding.p_value else "< 1e-300"]
        for name, x in samplers.items()
        for finding in x.findings[:6]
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
    rows = [[name, x.text, x.remedy] for name in every for x in every[name].diagnosis]
    return Table(["draws", "problem", "what to do"], rows, names=3) if rows else None


def _lines(assessed: Assessment) -> list[str]:
    lines = [assessed.reason]
    if assessed.verdict == "differs" and assessed.approximation:
        lines.append("It is an approximation, so this is a finding and not a failure.")
    problems = [] if assessed.verdict == "match" else assessed.diagnosis
    for problem in problems:
        if problem.kind != "ess" or not assessed.draws_needed:  # else the reason has that advice
            parts = "runs" if assessed.are_runs else "chains"
            lines += sentences(f"its {parts} have a problem: {problem.text}", problem.remedy)
    if (second := assessed.own_density_verdict) and assessed.own_density_reason != assessed.reason:
        detail = "" if second == "match" else f" {assessed.own_density_reason}"
        lines.append(f"Against its own density: {second}.{detail}")
    if assessed.regret is not None:
        lines.append(assessed.regret.sentence())
    return lines


def _number(key: str, form: str = ".3g") -> _Column:
    """The column for one of a sampler's JSON keys."""
    return lambda x: number(getattr(x, key), form)


def _distance(key: str, form: str = ".3f") -> _Column:
    return lambda x: beside(getattr(x, key), getattr(x, f"{key}_if_correct"), form)


def _reduced_ess(assessed: Assessment) -> str:
    """The verdict's ESS, if it is well under ArviZ's."""
    is_reduced = assessed.ess and assessed.ess_used and assessed.ess_used < _REDUCED * assessed.ess
    return number(assessed.ess_used if is_reduced else None, ",.0f")


def _extremes(statistics: ChainStatistics | None) -> list[str]:
    """The largest R-hat, and the least bulk and tail ESS."""
    if statistics is None:
        return [NOTHING] * 3
    sizes = (
        number(np.fmin.reduce(ess), ",.0f") for ess in (statistics.ess_bulk, statistics.ess_tail)
    )
    return [number(statistics.rhat_of_varying, ".3f"), *sizes]


def _proposals(samplers: dict[str, Assessment]) -> Table | None:
    if not any(x.cost and x.cost.proposals for x in samplers.values()):
        return None

    def rejected(assessed: Assessment, why: str) -> str:
        return number(getattr(assessed.cost and assessed.cost.rejections, why, None), ",")

    columns: dict[str, _Column] = {
        "method": lambda x: x.method or NOTHING,
        "acceptance": _number("acceptance"),
        "outside": lambda x: rejected(x, "outside_simplex"),
        "failed ratio": lambda x: rejected(x, "ratio_test"),
    }
    return _table(samplers, columns, 2)


def _table(samplers: dict[str, Assessment], columns: dict[str, _Column], names: int = 1) -> Table:
    rows = [[name, *(cell(x) for cell in columns.values())] for name, x in samplers.items()]
    return Table(["sampler", *columns], rows, names)


def _means(result: Validation) -> Table:
    true, count = result.reference.statistics, len(result.variables)
    drawn = [
        (result.reference_name, true),
        *((name, x.statistics) for name, x in result.samplers.items() if x.statistics),
    ]
    rows = [
        [
            result.variables[k],
            number(true.sd[k], ".2g"),
            *(
                number(x.mean[k], ".4g") + (f" ± {x.mcse[k]:.1g}" if x.mcse[k] > 0 else "")
                for _, x in drawn
            ),
        ]
        for k in (range(count) if count <= _ROWS else result.worst_first()[:_ROWS])
    ]
    title = "variable" if count <= _ROWS else f"the worst {len(rows)} of {count:,}"
    return Table([title, "posterior sd", *(name for name, _ in drawn)], rows)
