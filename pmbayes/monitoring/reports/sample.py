"""The report on a posterior's summary."""

from matplotlib.figure import Figure

from pmbayes.monitoring.commands.sample import Summary
from pmbayes.monitoring.reports import pricing
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, number, span


def document(result: Summary) -> Document:
    """The posterior's summary; for a pricing game, the demand curve and what to offer next."""
    if result.cost is None:
        return pricing.without_a_curve(result)
    method = f" ({result.cost.method})" if result.cost.method else ""
    drawn = f"{result.cost.draws:,} draws from {result.sampler}{method}"
    if result.pricing is not None:
        return pricing.document(result, result.pricing, drawn)
    assert result.mean is not None and result.sd is not None and result.interval is not None
    assert result.expected_loss is not None
    assert result.prob_best is not None and result.next_batch is not None
    outcomes = Table.of(
        {
            "outcome": result.about.outcomes,
            "mean": map(number, result.mean),
            "sd": [number(sd, ".2g") for sd in result.sd],
            "95% interval": map(span, result.interval.low, result.interval.high),
        }
    )
    actions = Table.of(
        {
            "action": result.about.actions,
            "expected loss": map(number, result.expected_loss),
            "chance best": [f"{chance:.1%}" for chance in result.prob_best],
            "next batch": [f"{plays:,}" for plays in result.next_batch],
        }
    )
    sections = [
        Section("Results", "Posterior means with central 95% intervals.", "outcomes", outcomes),
        Section("Actions", "The batch is split as Thompson sampling would.", "best", actions),
    ]
    chance = result.prob_best[result.about.actions.index(str(result.best_action))]
    lead = [
        f"Best action on average: {result.best_action} ({chance:.1%} chance of being the best)."
    ]
    title = f"Posterior: {result.about.game}"
    return Document(title, result.about.line(drawn), lead, (), outcomes, sections)


def figures(result: Summary) -> dict[str, Figure]:
    """The report's figures, by name."""
    if result.prob_best is None or result.mean is None or result.interval is None:
        return pricing.side_by_side(result)
    tones = style.colours(["posterior"])
    tone = tones["posterior"]
    drawn = {
        "best": style.chance_bars(result.about.actions, {"posterior": result.prob_best}, tones)
    }
    if result.pricing is not None:
        drawn["best"].axes[0].set_xlabel("price")
        return drawn | pricing.figures(result, result.pricing)
    drawn["outcomes"], (axes,) = style.grid(1, 1, 2.6)
    at = range(len(result.mean))
    axes.vlines(at, result.interval.low, result.interval.high, color=tone)
    axes.plot(at, result.mean, "o", color=tone, markersize=4)
    style.name_ticks(axes, result.about.outcomes)
    axes.set(xlabel="outcome", ylabel="p")
    return drawn
