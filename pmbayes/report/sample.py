"""The report on a posterior's summary."""

from matplotlib.figure import Figure

from pmbayes.jobs.sample import Summary
from pmbayes.report import pricing, style
from pmbayes.report.layout import Document, Section, Table, about, number, span


def document(result: Summary) -> Document:
    """The posterior's summary; for a pricing game, the demand curve and what to offer next."""
    method = f" ({result.drawn.chains.method})" if result.drawn.chains.method else ""
    drawn = f"{result.drawn.chains.draws:,} draws from {result.drawn.sampler}{method}"
    if result.pricing is not None:
        return pricing.document(result, result.pricing, drawn)
    band = result.interval
    outcomes = Table(
        ["outcome", "mean", "sd", "95% interval"],
        [
            [
                name,
                number(result.mean[j]),
                number(result.sd[j], ".2g"),
                span(band.low[j], band.high[j]),
            ]
            for j, name in enumerate(result.about.outcomes)
        ],
    )
    actions = Table(
        ["action", "expected loss", "chance best", "next batch"],
        [
            [
                name,
                number(result.expected_loss[i]),
                f"{result.prob_best[i]:.1%}",
                f"{result.next_batch[i]:,}",
            ]
            for i, name in enumerate(result.about.actions)
        ],
    )
    sections = [
        Section("Results", "Posterior means with central 95% intervals.", "outcomes", outcomes),
        Section("Actions", "The batch is split as Thompson sampling would.", "best", actions),
    ]
    return Document(
        f"Posterior: {result.about.game}",
        about(result.about, drawn),
        [pricing.best(result, "action")],
        (),
        outcomes,
        sections,
    )


def figures(result: Summary) -> dict[str, Figure]:
    """All of them, by name."""
    tones = style.colours(["posterior"])
    tone = tones["posterior"]
    found = {
        "best": style.chance_bars(result.about.actions, {"posterior": result.prob_best}, tones)
    }
    if result.pricing is not None:
        found["best"].axes[0].set_xlabel("price")
        return found | pricing.figures(result, result.pricing)
    found["outcomes"], (axes,) = style.grid(1, 1, 2.6)
    at = range(len(result.mean))
    axes.vlines(at, result.interval.low, result.interval.high, color=tone)
    axes.plot(at, result.mean, "o", color=tone, markersize=4)
    style.name_ticks(axes, result.about.outcomes)
    axes.set(xlabel="outcome", ylabel="p")
    return found
