"""The report on a suite, and its table in LaTeX."""

import math
from collections import Counter

from matplotlib.figure import Figure

from pmbayes.report import style
from pmbayes.report.latex import tabular
from pmbayes.report.layout import Document, Section, Table, beside, number
from pmbayes.workflows.suite import budgets
from pmbayes.workflows.suite.cells import Cell
from pmbayes.workflows.suite.run import Suite

_COLOURS = {"match": "#cdeadb", "differs": "#f6cfc4", "inconclusive": "#f7eab8"}
_WORST = ("differs", "inconclusive", "match")


def document(result: Suite) -> Document:
    """The grid of verdicts, then each error against its cost."""
    cells, repeats, tolerance = _worst_cells(result), _repeats(result), result.tolerance
    grid = [
        [x, *(_verdicts(repeats[name, x]) for name in result.samplers)] for x in result.problems
    ]
    rows = [
        [
            cell.problem,
            cell.sampler,
            cell.verdict,
            beside(cell.wasserstein, cell.wasserstein_if_correct),
            beside(cell.mmd, cell.mmd_if_correct),
            number(cell.ess_per_second),
        ]
        for cell in cells.values()
    ]
    reasons = [[x.problem, x.sampler, x.reason] for x in cells.values() if x.verdict != "match"]
    shown = ""
    if result._is_repeated:
        shown = f" Shown is the worst repeat at {result.draws[-1]:,} draws; suite.csv has them all."
    undecided = [cell for cell in result.results if cell.verdict == "inconclusive"]
    reused = len({cell.problem for cell in result.results if cell.reference_reused})
    sections = [
        Section(
            "Verdicts",
            f"A match rules out a shift of {tolerance.shift:g} sd and a spread "
            f"{100 * tolerance.spread:g}% off.{shown}",
            "verdicts",
        ),
        *(budgets.sections(result) if result._is_repeated else ()),
        Section(
            "Error against cost",
            "One point per problem, filled for a match. The error is the largest Wasserstein "
            "distance among the marginals, in posterior sd; in brackets is what a correct "
            "sampler would give. Problems that run side by side slow each other: for timings to "
            f"quote, use --jobs 1.{shown}",
            "cost",
            Table(["problem", "sampler", "verdict", "Wasserstein", "MMD", "ESS/s"], rows, 3),
        ),
        Section(
            "Reasons",
            f"For every verdict other than match.{shown}",
            table=Table(["problem", "sampler", "reason"], reasons, 3) if reasons else None,
        ),
    ]
    return Document(
        "Samplers by problems",
        f"samplers: {len(result.samplers)} · problems: {len(result.problems)}"
        + (f" · repeats: {result.repeats} · shown: {result.draws[-1]:,} draws" if shown else "")
        + (f" · references reused from the cache: {reused}" if reused else ""),
        [
            f"{len(undecided)} of {len(result.results)} runs were inconclusive. One is "
            f"{x.sampler} on {x.problem}, with {x.draws:,} draws per chain. {x.reason}"
            for x in sorted(undecided, key=lambda cell: -cell.draws)[:1]
        ],
        brief=Table(["problem", *result.samplers], grid, 1 + len(result.samplers)),
        sections=sections,
    )


def figures(result: Suite) -> dict[str, Figure]:
    """The grid, and error against cost if any cell has both."""
    cells, count = _worst_cells(result), len(result.samplers)
    grid, (axes,) = style.grid(
        1, 1, 0.35 * count + 0.7, min(style.WIDTH, 2.5 + 1.2 * len(result.problems))
    )
    for y, sampler in enumerate(result.samplers):
        for x, problem in enumerate(result.problems):
            verdict = cells[sampler, problem].verdict
            axes.bar(x, 1, 1, y - 0.5, color=_COLOURS[verdict], edgecolor="white")
            if len(result.problems) <= 14:
                word = verdict.replace("inconclusive", "inconcl.")
                axes.text(x, y, word, ha="center", va="center", fontsize=8)
    style.name_ticks(axes, result.problems)
    axes.set_yticks(range(count), [style.short(name) for name in result.samplers])
    axes.set(xlim=(-0.5, len(result.problems) - 0.5), ylim=(count - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)

    cost, (axes,) = style.grid(1, 1, 3.2)
    handles = {}
    for name, colour in style.colours(result.samplers).items():
        of_sampler = [cells[name, problem] for problem in result.problems]
        if points := [
            (1e6 / x.ess_per_second, x.wasserstein, x.verdict)
            for x in of_sampler
            if x.ess_per_second and x.wasserstein
        ]:
            times, errors, verdicts = zip(*points, strict=True)
            fills = [colour if verdict == "match" else "none" for verdict in verdicts]
            handles[name] = axes.scatter(times, errors, facecolors=fills, edgecolors=colour)
    drawn = {"verdicts": grid, **(budgets.figures(result) if result._is_repeated else {})}
    if not handles:
        return drawn
    for which in "xy":
        style.log_axis(axes, which)
    axes.set(xlabel="µs per effective draw", ylabel="Wasserstein distance, in sd")
    style.legend(cost, handles)
    return drawn | {"cost": cost}


def latex(result: Suite) -> dict[str, str]:
    """Tabulars that need no package, by the names of their files."""
    if result._is_repeated:
        return {
            file: _tabular(budgets.table(result, measure), budgets.CAPTIONS[measure])
            for file, measure in (("suite.tex", "squared_bias"), ("ess.tex", "ess_per_gradient"))
        }
    cells = _worst_cells(result)

    def entry(cell: Cell) -> str:
        return cell.verdict + ("" if cell.wasserstein is None else f" ({cell.wasserstein:.2f})")

    rows = [[name, *(entry(cells[name, x]) for x in result.problems)] for name in result.samplers]
    table = Table(["sampler", *result.problems], rows)
    return {"suite.tex": _tabular(table, "In brackets: the Wasserstein distance, in sd.")}


def _tabular(table: Table, caption: str) -> str:
    """The table in LaTeX, with the numbers that are marked as best in bold."""
    return tabular(table, caption.replace(budgets.BEST, " bold"), budgets.BEST)


def _verdicts(repeats: list[Cell]) -> str:
    """The verdict, or how many repeats had each verdict."""
    counts = Counter(cell.verdict for cell in repeats)
    return ", ".join(f"{n} {word}" if len(counts) > 1 else word for word, n in counts.most_common())


def _repeats(result: Suite) -> dict[tuple[str, str], list[Cell]]:
    """The cells at the largest number of draws, by sampler and problem."""
    cells: dict[tuple[str, str], list[Cell]] = {}
    for cell in result.results:
        if cell.draws == result.draws[-1]:
            cells.setdefault((cell.sampler, cell.problem), []).append(cell)
    return cells


def _worst_cells(result: Suite) -> dict[tuple[str, str], Cell]:
    """The worst of each of those repeats: by verdict, then by error."""

    def worst_first(cell: Cell) -> tuple[int, float]:
        error = math.inf if cell.wasserstein is None else cell.wasserstein
        return _WORST.index(cell.verdict), -error

    return {key: min(repeats, key=worst_first) for key, repeats in _repeats(result).items()}
