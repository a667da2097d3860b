"""The report on a suite, and its table in LaTeX."""

from matplotlib.figure import Figure

from pmbayes.io.files import FORMAT_VERSION
from pmbayes.jobs.suite import Cell, Suite
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, beside, number
from pmbayes.report.terminal import printable

_TONES = {"match": "#cdeadb", "differs": "#f6cfc4", "inconclusive": "#f7eab8"}
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a row's end they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def document(result: Suite) -> Document:
    """The grid, then what each error buys."""
    cells, tolerance = _cells(result), result.tolerance
    grid = [
        [name, *(cells[one, name].verdict for one in result.samplers)] for name in result.problems
    ]
    rows = [
        [
            one.problem,
            one.sampler,
            one.verdict,
            beside(one.wasserstein, one.wasserstein_if_correct),
            beside(one.mmd, one.mmd_if_correct),
            number(one.ess_per_second),
        ]
        for one in result.results
    ]
    reasons = [
        [one.problem, one.sampler, one.reason] for one in result.results if one.verdict != "match"
    ]
    open_ = [one for one in result.results if one.verdict == "inconclusive"]
    reused = len({one.problem for one in result.results if one.reference_reused})
    sections = [
        Section(
            "Verdicts",
            f"A match rules out a shift of {tolerance.shift:g} sd and a spread "
            f"{100 * tolerance.spread:g}% off.",
            "verdicts",
        ),
        Section(
            "Error against cost",
            "One point a problem, filled for a match. The error is the largest Wasserstein "
            "distance among the marginals, in posterior sd; in brackets is what a correct "
            "sampler would give. Problems that run side by side slow each other: for timings to "
            "quote, use --jobs 1.",
            "cost",
            Table(["problem", "sampler", "verdict", "Wasserstein", "MMD", "ESS/s"], rows, 3),
        ),
        Section(
            "Reasons",
            "For all but a match.",
            table=Table(["problem", "sampler", "reason"], reasons, 3) if reasons else None,
        ),
    ]
    return Document(
        "Samplers by problems",
        f"samplers: {len(result.samplers)} · problems: {len(result.problems)}"
        + (f" · references reused from the cache: {reused}" if reused else ""),
        [
            f"Inconclusive cells: {len(open_)}. The first is {x.sampler} on {x.problem}. {x.reason}"
            for x in open_[:1]
        ],
        brief=Table(["problem", *result.samplers], grid, 1 + len(result.samplers)),
        sections=sections,
    )


def figures(result: Suite) -> dict[str, Figure]:
    """The grid, and error against cost if any cell has both."""
    cells, count = _cells(result), len(result.samplers)
    grid, (axes,) = style.grid(
        1, 1, 0.35 * count + 0.7, min(style.WIDTH, 2.5 + 1.2 * len(result.problems))
    )
    for y, sampler in enumerate(result.samplers):
        for x, problem in enumerate(result.problems):
            verdict = cells[sampler, problem].verdict
            axes.bar(x, 1, 1, y - 0.5, color=_TONES[verdict], edgecolor="white")
            if len(result.problems) <= 14:
                word = verdict.replace("inconclusive", "inconcl.")
                axes.text(x, y, word, ha="center", va="center", fontsize=8)
    style.name_ticks(axes, result.problems)
    axes.set_yticks(range(count), [style.short(name) for name in result.samplers])
    axes.set(xlim=(-0.5, len(result.problems) - 0.5), ylim=(count - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)

    cost, (axes,) = style.grid(1, 1, 3.2)
    handles = {}
    for name, tone in style.colours(result.samplers).items():
        own = [cells[name, problem] for problem in result.problems]
        if points := [
            (1e6 / x.ess_per_second, x.wasserstein, x.verdict)
            for x in own
            if x.ess_per_second and x.wasserstein
        ]:
            times, errors, verdicts = zip(*points, strict=True)
            fills = [tone if verdict == "match" else "none" for verdict in verdicts]
            handles[name] = axes.scatter(times, errors, facecolors=fills, edgecolors=tone)
    if not handles:
        return {"verdicts": grid}
    for which in "xy":
        style.log_axis(axes, which)
    axes.set(xlabel="µs an effective draw", ylabel="Wasserstein distance, in sd")
    style.legend(cost, handles)
    return {"verdicts": grid, "cost": cost}


def latex(result: Suite) -> str:
    """A tabular that needs no package: each verdict, with its Wasserstein distance."""
    cells = _cells(result)

    def entry(cell: Cell) -> str:
        return cell.verdict + ("" if cell.wasserstein is None else f" ({cell.wasserstein:.2f})")

    rows = [["sampler", *result.problems]]
    rows += [
        [one, *(entry(cells[one, name]) for name in result.problems)] for one in result.samplers
    ]
    header, *body = (
        " & ".join(printable(text).translate(str.maketrans(_LATEX)) for text in row) + r" \\"
        for row in rows
    )
    lines = [
        f"% pmbayes format version {FORMAT_VERSION}. In brackets: the Wasserstein distance, in sd.",
        rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _cells(result: Suite) -> dict[tuple[str, str], Cell]:
    return {(one.sampler, one.problem): one for one in result.results}
