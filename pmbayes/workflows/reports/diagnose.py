"""The report on one fit: what is wrong and what to do, and then the evidence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.base.arrays import Floats, evenly
from pmbayes.checking.diagnosis import approximate, chains as diagnosis
from pmbayes.checking.reference import health
from pmbayes.report import style
from pmbayes.report.layout import TRACES, Card, Document, Section, Table, number, sentences
from pmbayes.stats import pictures
from pmbayes.workflows.diagnose import Diagnosis
from pmbayes.workflows.reports.validation_figures import chains

_ROWS, _TRACED, _PAIRED, _CHAINS = 20, 6, 4, 8  # variables, and chains, that are shown
_DOTS = 2_000  # draws in a scatter plot
_TITLES = {
    "not_finite": "Not finite",
    "label_switching": "Label switching",
    "chains_apart": "Chains apart",
    "rhat": "R-hat",
    "ess": "ESS",
    "divergences": "Divergences",
    "efmi": "Energy",
    "tree_depth": "Tree depth",
    "layout": "Chains",
    "log_density": "Log density",
    "warm_up": "Warm-up",
    "excursion": "Excursion",
    "frozen": "Frozen",
    "pareto_k": "Pareto k",
    "approximation": "Approximation",
    "runs_apart": "Runs apart",
}
_CHECKS = {  # in a sentence
    "rhat": "R-hat",
    "efmi": "E-FMI",
    "pareto_k": "Pareto k",
    "chains_apart": "agreement between chains",
    "runs_apart": "agreement between runs",
    "excursion": "excursions",
}
_METHODS = {
    "advi": "ADVI",
    "fullrank-advi": "full-rank ADVI",
    "pathfinder": "Pathfinder",
    "laplace": "a Laplace approximation",
}
_NO_PROOF_BY_WEIGHTS = (
    "Its importance ratios show no problem. That does not prove the draws right: the ratios cannot "
    "show a mode that the approximation never reaches. To check the draws, run validate."
)
_NO_PROOF = (
    "Its own chains show no problem. That does not prove the draws right: all chains may miss the "
    "same mode or share a bias, and the model may not be the one that you meant. To check the "
    "draws, run validate."
)


def document(result: Diagnosis) -> Document:
    """A card for each problem."""
    cards = [
        Card(_TITLES[x.kind], "unhealthy", sentences(x.text, x.remedy)) for x in result.problems
    ]
    if result.approximation:
        return _of_approximation(result, cards)
    worst, statistics = result.worst_first()[:_ROWS], result.statistics
    forms = {"mean": ".4g", "sd": ".3g", "mcse": ".2g", "rhat": ".3f"}
    forms |= {"ess_bulk": ",.0f", "ess_tail": ",.0f"}
    header = ["variable", "mean", "sd", "MCSE", "R-hat", "bulk ESS", "tail ESS"]
    rows = [
        [result.variables[k], *(number(getattr(statistics, key)[k], forms[key]) for key in forms)]
        for k in worst
    ]
    sections = [
        Section("Traces and ranks", f"Of the worst variables. {TRACES}", "chains"),
        Section("The log density", "Chains in the same place agree in it.", "log_density"),
        Section(
            "Where the divergences lie",
            "Divergences, drawn over the other draws. NUTS cannot explore where they cluster.",
            "divergences",
        ),
        Section(
            "Energy and tree depth",
            "If the energy transitions are much narrower than the marginal energy, NUTS explores "
            "the tails slowly. Each level of depth doubles the cost of a draw.",
            "sampler",
        ),
        Section(
            "Each chain",
            "Chains are numbered from 1. At most eight are shown.",
            table=_each_chain(result, worst[:2]),
        ),
        Section(
            "The worst variables",
            f"R-hat and ESS are ArviZ's. R-hat should be at most {health.RHAT}, and each ESS at "
            f"least {diagnosis.ESS}. report.json has every variable.",
            table=Table(header, rows),
        ),
    ]
    return Document(
        f"Diagnostics: {result.about.game}",
        f"chains: {result.chains:,} · draws per chain: {result.draws:,} · scalar variables: "
        f"{len(result.variables):,}",
        cards=cards or [Card("The fit", "healthy", [_NO_PROOF])],
        lead=_not_checked(result),
        brief=Table(header, rows[:5]),
        sections=sections,
    )


def _of_approximation(result: Diagnosis, cards: list[Card]) -> Document:
    """Without R-hat, ESS and traces, which would all look perfect."""
    mean, sd = result.statistics.mean, result.statistics.sd
    rows = [
        [result.variables[k], number(mean[k], ".4g"), number(sd[k])]
        for k in result.worst_first()[:_ROWS]
    ]
    header, runs = ["variable", "mean", "sd"], result.runs[:_CHAINS]
    each_run = {
        "run": [str(k + 1) for k in range(len(runs))],
        "Pareto k": [number(run.pareto_k, ".2f") for run in runs],
        "importance ESS": [number(run.ess, ",.0f") for run in runs],
        "resampled": ["yes" if run.weights is None else "no" for run in runs],
    }
    ratios = Section(
        "Importance ratios",
        "The model's density over the approximation's, at each draw. They are all equal if it is "
        f"exact. Pareto k measures their upper tail, and should be at most {approximate.PARETO_K}. "
        "For resampled draws, it is an estimate of that of the draws before resampling.",
        "ratios",
        Table.of(each_run) if runs else None,
    )
    method = _METHODS.get(result.approximation or "", result.approximation)
    shape = "" if result.pareto_k is None else f" · Pareto k: {number(result.pareto_k, '.2f')}"
    return Document(
        f"Diagnostics: {result.about.game}",
        f"draws of {method} · runs: {result.chains:,} · draws per run: {result.draws:,} · scalar "
        f"variables: {len(result.variables):,}{shape}",
        cards=cards or [Card("The fit", "healthy", [_NO_PROOF_BY_WEIGHTS])],
        lead=_not_checked(result),
        brief=Table(header, rows[:5]),
        sections=[
            ratios,
            Section("The variables", "report.json has every variable.", table=Table(header, rows)),
        ],
    )


def _not_checked(result: Diagnosis) -> list[str]:
    """A sentence for each reason."""
    checks: dict[str, list[str]] = {}
    for one in result.not_checked:
        checks.setdefault(one.reason, []).append(_CHECKS.get(one.kind, _TITLES[one.kind].lower()))
    return [f"Not checked: {', '.join(names)} ({reason})." for reason, names in checks.items()]


def _each_chain(result: Diagnosis, shown: list[int]) -> Table:
    first = slice(_CHAINS)
    columns = {"chain": [str(k + 1) for k in range(result.chains)][first]}
    for key, title in (("diverging", "divergences"), ("at_max_depth", "at max tree depth")):
        if key in result.steps:
            columns[title] = [f"{count:,}" for count in result.steps[key][first].sum(axis=1)]
    if result.efmi is not None:
        columns["E-FMI"] = [number(efmi, ".2f") for efmi in result.efmi[first]]
    for k in shown:
        columns[f"{result.variables[k]}: median, sd"] = [
            f"{number(np.median(chain))}, {number(chain.std())}" for chain in result.p[first, :, k]
        ]
    return Table.of(columns)


def figures(result: Diagnosis) -> dict[str, Figure]:
    """Those that the sampler's records allow."""
    if result.approximation:
        return {"ratios": _ratios(result)} if result.runs else {}
    worst, drawn = result.worst_first(), {}
    if worst:
        traces = [pictures.trace(result.variables[k], result.p[..., k]) for k in worst[:_TRACED]]
        drawn["chains"] = chains(traces)
    density = result.steps.get("log_density")
    if density is not None and np.isfinite(density).all() and np.ptp(density) > 0:
        drawn["log_density"] = chains([pictures.trace("log density", density)])
    if result.divergences and worst:
        drawn["divergences"] = _divergences(result, worst)
    if recorded := [key for key in ("energy", "depth") if key in result.steps]:
        drawn["sampler"], panels = style.grid(len(recorded), 2, 2.0, 4.4 * len(recorded))
        for key, axes in zip(recorded, panels, strict=True):
            (_energy if key == "energy" else _depth)(axes, result.steps[key])
    return drawn


def _ratios(result: Diagnosis) -> Figure:
    figure, (axes,) = style.grid(1, 1, 2.0, 4.4)
    for run in (result.steps["log_density"] - result.steps["log_approx"])[:_CHAINS]:
        ratios = run[np.isfinite(run)]
        counts, edges = np.histogram(ratios - np.median(ratios), 40)
        axes.stairs(counts, edges, color=style.BLUE)
    axes.set(xlabel="log ratio, less its median", ylabel="draws")
    return figure


def _divergences(result: Diagnosis, worst: list[int]) -> Figure:
    """The variable that tells them best, against the next worst; if it is alone, the draw."""
    blamed = [name for x in result.problems if x.kind == "divergences" for name in x.variables]
    first = result.variables.index(blamed[0]) if blamed else worst[0]
    rows, diverged = result.p.reshape(-1, result.p.shape[-1]), result.steps["diverging"].ravel()
    others = {result.variables[k]: rows[:, k] for k in worst[:_PAIRED] if k != first}
    others = dict(list(others.items())[: _PAIRED - 1]) or {
        "draw": np.arange(len(rows), dtype=float)
    }
    figure, panels = style.grid(len(others), 3, 2.5, 2.7 * len(others) + 0.7, sharey=True)
    groups = {"other draws": (~diverged, style.GREY), "divergent": (diverged, style.RED)}
    handles = {}
    for axes, (name, values) in zip(panels, others.items(), strict=True):
        for label, (flags, tone) in groups.items():
            some = evenly(np.flatnonzero(flags), _DOTS)
            handles[label] = axes.scatter(
                values[some], rows[some, first], s=7, color=tone, linewidths=0, rasterized=True
            )
        axes.set_xlabel(style.short(name))
    panels[0].set_ylabel(style.short(result.variables[first]))
    if 0 < 10 * rows[:, first].min() < rows[:, first].max():  # a funnel's neck shows only so
        style.log_axis(panels[0], "y")
    style.legend(figure, handles)
    return figure


def _energy(axes: Axes, energy: Floats) -> None:
    centred = energy - energy.mean(axis=1, keepdims=True)
    series = {"marginal": centred, "transition": np.diff(energy)}
    for (label, values), tone in zip(series.items(), (style.GREY, style.BLUE), strict=True):
        shares, edges = np.histogram(values[np.isfinite(values)], 40, density=True)
        axes.stairs(shares, edges, fill=tone == style.GREY, color=tone, label=label)
    axes.set(xlabel="energy, centred", yticks=[])
    axes.legend()


def _depth(axes: Axes, depth: Floats) -> None:
    depths, counts = np.unique(depth[np.isfinite(depth)], return_counts=True)
    axes.bar(depths, counts, color=style.BLUE)
    axes.set(xlabel="tree depth", ylabel="transitions", xticks=depths)
