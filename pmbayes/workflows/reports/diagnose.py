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
from pmbayes.workflows.reports import moves
from pmbayes.workflows.reports.validation_figures import chains

_ROWS, _TRACED, _PAIRED = 20, 6, 4  # the variables in the table, the traces and the scatter plots
_CHAINS = 8  # that are shown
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
    "bias": "Bias",
    "bound": "On a bound",
}
_CHECKS = {  # as a sentence names them, where that is not the title in lower case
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
    "same mode or share a bias, and the model may not be the one that you meant. To look "
    "for a bias, add --model; or to check the draws against a reference, run validate."
)
_NO_PROOF_BY_MOVES = (
    "Neither the draws nor exact moves of them show a problem. That does not prove them right, as "
    "moves are local. To check them against a reference, run validate."
)


def document(result: Diagnosis) -> Document:
    """A card for each problem, and then the evidence."""
    cards = [
        Card(_TITLES[x.kind], "unhealthy", sentences(x.text, x.remedy)) for x in result.problems
    ]
    table, size = _worst_variables(result), f"scalar variables: {len(result.variables):,}"
    if result.approximation:
        method = _METHODS.get(result.approximation, result.approximation)
        about = f"draws of {method} · runs: {result.chains:,} · draws per run: {result.draws:,}"
        if result.pareto_k is not None:
            size += f" · Pareto k: {number(result.pareto_k, '.2f')}"
        caveat, sections = _NO_PROOF_BY_WEIGHTS, _approximation_sections(result, table)
    else:
        about = f"chains: {result.chains:,} · draws per chain: {result.draws:,}"
        caveat, sections = _NO_PROOF, _chain_sections(result, table)
    brief, lead = Table(table.header, table.rows[:5]), _not_checked(result)
    if result.moves:
        caveat, brief = _NO_PROOF_BY_MOVES, moves.table(result.moves)
        lead = [*moves.lines(result.moves), *lead]
    return Document(
        f"Diagnostics: {result.about.game}",
        f"{about} · {size}",
        cards=cards or [Card("The fit", "healthy", [caveat])],
        lead=lead,
        brief=brief,
        sections=[*moves.sections(result.moves), *sections],
    )


def _worst_variables(result: Diagnosis) -> Table:
    """An approximation's table has no MCSE, R-hat and ESS, which would all look perfect."""
    worst, found = result.worst_first()[:_ROWS], result.statistics
    columns = {"mean": (found.mean, ".4g"), "sd": (found.sd, ".3g")}
    if not result.approximation:
        columns |= {"MCSE": (found.mcse, ".2g"), "R-hat": (found.rhat, ".3f")}
        columns |= {"bulk ESS": (found.ess_bulk, ",.0f"), "tail ESS": (found.ess_tail, ",.0f")}
    rows = [
        [result.variables[k], *(number(values[k], form) for values, form in columns.values())]
        for k in worst
    ]
    return Table(["variable", *columns], rows)


def _chain_sections(result: Diagnosis, variables: Table) -> list[Section]:
    return [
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
            table=_each_chain(result, result.worst_first()[:2]),
        ),
        Section(
            "The worst variables",
            f"R-hat and ESS are ArviZ's. R-hat should be at most {health.RHAT}, and each ESS at "
            f"least {diagnosis.ESS}. report.json has every variable.",
            table=variables,
        ),
    ]


def _approximation_sections(result: Diagnosis, variables: Table) -> list[Section]:
    runs = result.runs[:_CHAINS]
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
    return [ratios, Section("The variables", "report.json has every variable.", table=variables)]


def _not_checked(result: Diagnosis) -> list[str]:
    """The checks that could not be made, in a sentence for each reason."""
    checks: dict[str, list[str]] = {}
    for x in result.not_checked:
        checks.setdefault(x.reason, []).append(_CHECKS.get(x.kind, _TITLES[x.kind].lower()))
    return [f"Not checked: {', '.join(names)} ({reason})." for reason, names in checks.items()]


def _each_chain(result: Diagnosis, shown: list[int]) -> Table:
    first = slice(_CHAINS)
    columns = {"chain": [str(k + 1) for k in range(result.chains)][first]}
    for key, title in (("diverging", "divergences"), ("at_max_depth", "at max tree depth")):
        if key in result.sample_stats:
            columns[title] = [f"{count:,}" for count in result.sample_stats[key][first].sum(axis=1)]
    if result.efmi is not None:
        columns["E-FMI"] = [number(efmi, ".2f") for efmi in result.efmi[first]]
    for k in shown:
        columns[f"{result.variables[k]}: median, sd"] = [
            f"{number(np.median(chain))}, {number(chain.std())}" for chain in result.p[first, :, k]
        ]
    return Table.of(columns)


def figures(result: Diagnosis) -> dict[str, Figure]:
    """The figures for which the sampler recorded enough."""
    drawn = {"moves": moves.figure(result.moves)} if result.moves else {}
    if result.approximation:
        return drawn | ({"ratios": _ratios(result)} if result.runs else {})
    if worst := result.worst_first():
        traces = [pictures.trace(result.variables[k], result.p[..., k]) for k in worst[:_TRACED]]
        drawn["chains"] = chains(traces)
    density = result.sample_stats.get("log_density")
    if density is not None and np.isfinite(density).all() and np.ptp(density) > 0:
        drawn["log_density"] = chains([pictures.trace("log density", density)])
    if result.divergences and worst:
        drawn["divergences"] = _divergences(result, worst)
    if recorded := [key for key in ("energy", "depth") if key in result.sample_stats]:
        drawn["sampler"], panels = style.grid(len(recorded), 2, 2.0, 4.4 * len(recorded))
        for key, axes in zip(recorded, panels, strict=True):
            (_energy if key == "energy" else _depth)(axes, result.sample_stats[key])
    return drawn


def _ratios(result: Diagnosis) -> Figure:
    figure, (axes,) = style.grid(1, 1, 2.0, 4.4)
    for run in (result.sample_stats["log_density"] - result.sample_stats["log_approx"])[:_CHAINS]:
        ratios = run[np.isfinite(run)]
        counts, edges = np.histogram(ratios - np.median(ratios), 40)
        axes.stairs(counts, edges, color=style.BLUE)
    axes.set(xlabel="log ratio, less its median", ylabel="draws")
    return figure


def _divergences(result: Diagnosis, worst: list[int]) -> Figure:
    """The variable that best predicts divergences, against the next worst or the draw's number."""
    blamed = [name for x in result.problems if x.kind == "divergences" for name in x.variables]
    first = result.variables.index(blamed[0]) if blamed else worst[0]
    rows = result.p.reshape(-1, result.p.shape[-1])
    diverged = result.sample_stats["diverging"].ravel()
    paired = [k for k in worst if k != first][: _PAIRED - 1]
    others = {result.variables[k]: rows[:, k] for k in paired}
    others = others or {"draw": np.arange(len(rows), dtype=float)}
    figure, panels = style.grid(len(others), 3, 2.5, 2.7 * len(others) + 0.7, sharey=True)
    groups = {"other draws": (~diverged, style.GREY), "divergent": (diverged, style.RED)}
    handles = {}
    for axes, (name, values) in zip(panels, others.items(), strict=True):
        for label, (flags, colour) in groups.items():
            some = evenly(np.flatnonzero(flags), _DOTS)
            handles[label] = axes.scatter(
                values[some], rows[some, first], s=7, color=colour, linewidths=0, rasterized=True
            )
        axes.set_xlabel(style.short(name))
    panels[0].set_ylabel(style.short(result.variables[first]))
    if 0 < 10 * rows[:, first].min() < rows[:, first].max():  # else a funnel's neck is lost
        style.log_axis(panels[0], "y")
    style.legend(figure, handles)
    return figure


def _energy(axes: Axes, energy: Floats) -> None:
    centred = energy - energy.mean(axis=1, keepdims=True)
    series = {"marginal": centred, "transition": np.diff(energy)}
    for (label, values), colour in zip(series.items(), (style.GREY, style.BLUE), strict=True):
        shares, edges = np.histogram(values[np.isfinite(values)], 40, density=True)
        axes.stairs(shares, edges, fill=colour == style.GREY, color=colour, label=label)
    axes.set(xlabel="energy, centred", yticks=[])
    axes.legend()


def _depth(axes: Axes, depth: Floats) -> None:
    depths, counts = np.unique(depth[np.isfinite(depth)], return_counts=True)
    axes.bar(depths, counts, color=style.BLUE)
    axes.set(xlabel="tree depth", ylabel="transitions", xticks=depths)
