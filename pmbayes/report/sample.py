"""The report on a posterior's summary, and on a demand curve."""

from matplotlib.figure import Figure

from pmbayes.jobs.sample import Summary
from pmbayes.pricing.demand import Band, Pricing
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, about, number


def document(result: Summary) -> Document:
    """The posterior's summary; for a pricing game, the demand curve and what to offer next."""
    method = f" ({result.drawn.chains.method})" if result.drawn.chains.method else ""
    drawn = f"{result.drawn.chains.draws:,} draws from {result.drawn.sampler}{method}"
    if result.pricing is not None:
        return _pricing(result, result.pricing, drawn)
    band = result.interval
    outcomes = Table(
        ["outcome", "mean", "sd", "95% interval"],
        [
            [name, number(result.mean[j]), number(result.sd[j], ".2g"), _span(band, j, ".3g")]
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
        Section("Outcomes", "Posterior means with central 95% intervals.", "outcomes", outcomes),
        Section("Actions", "The batch is split as Thompson sampling would.", "best", actions),
    ]
    return Document(
        f"Posterior: {result.about.game}",
        about(result.about, drawn),
        [_best(result, "action")],
        (),
        outcomes,
        sections,
    )


def _best(result: Summary, kind: str) -> str:
    chance = result.prob_best[result.about.actions.index(result.best_action)]
    return f"Best {kind} on average: {result.best_action} ({chance:.1%} chance of being the best)."


def _span(band: Band, index: int, form: str) -> str:
    return f"{number(band.low[index], form)} to {number(band.high[index], form)}"


def _pricing(result: Summary, pricing: Pricing, drawn: str) -> Document:
    demand, revenue = pricing.demand, pricing.revenue
    gain = "profit" if pricing.unit_cost else "revenue"
    table = Table(
        ["price", "sold", "demand", "95% band", gain, "best", "next"],
        [
            [
                price,
                f"{pricing.sales[i]:,}/{pricing.offers[i]:,}",
                f"{demand.mean[i]:.3f}",
                _span(demand, i, ".3f"),
                number(revenue.mean[i], ".4g"),
                f"{result.prob_best[i]:.1%}",
                f"{result.next_batch[i]:,}",
            ]
            for i, price in enumerate(result.about.actions)
        ],
    )
    best = result.about.actions.index(result.best_action)
    cost = f", after a unit cost of {pricing.unit_cost:g}" if pricing.unit_cost else ""
    lead = [
        _best(result, "price"),
        f"It earns {number(revenue.mean[best], '.4g')} an offer{cost} (95%: "
        f"{_span(revenue, best, '.3g')}).",
        f"The prior is {result.about.prior}."
        + f" Over all {len(result.about.actions)} prices it weighs as much as "
        f"{pricing.prior_weight:,.0f} offers." * (pricing.prior_weight > 0),
    ]
    sections = [
        Section(
            "Demand",
            "The chance of a sale at each price, with its 95% band. Points are the shares that "
            "sold. The model assumes only that demand never rises with the price, and that the "
            "price offered did not depend on the buyer.",
            "demand",
        ),
        Section(f"Expected {gain} an offer", "With its 95% band.", "revenue"),
        Section("Each price's chance of being best", "", "best"),
        Section(
            "Price by price",
            f'"next" splits the next {sum(result.next_batch):,} offers in proportion to each '
            "price's chance of being best, as Thompson sampling would.",
            table=table,
        ),
    ]
    title = "Demand and the best price" + (
        "" if result.about.game == "pricing" else f": {result.about.game}"
    )
    return Document(
        title, f"{result.about.observations:,} offers · {drawn}", lead, (), table, sections
    )


def figures(result: Summary) -> dict[str, Figure]:
    """All of them, by name."""
    tones = style.colours(["posterior"])
    tone = tones["posterior"]
    found = {
        "best": style.chance_bars(result.about.actions, {"posterior": result.prob_best}, tones)
    }
    if (pricing := result.pricing) is None:
        found["outcomes"], (axes,) = style.grid(1, 1, 2.6)
        at = range(len(result.mean))
        axes.vlines(at, result.interval.low, result.interval.high, color=tone)
        axes.plot(at, result.mean, "o", color=tone, markersize=4)
        style.name_ticks(axes, result.about.outcomes)
        axes.set(xlabel="outcome", ylabel="p")
        return found

    found["best"].axes[0].set_xlabel("price")
    prices, offers = pricing.demand.price, pricing.offers
    gain = "profit" if pricing.unit_cost else "revenue"
    for key, band, title in (
        ("demand", pricing.demand, "chance of a sale"),
        ("revenue", pricing.revenue, f"{gain} an offer"),
    ):
        found[key], (axes,) = style.grid(1, 1, 2.8)
        axes.fill_between(prices, band.low, band.high, color=tone, alpha=0.2, linewidth=0)
        axes.plot(prices, band.mean, "o-" if len(prices) <= 30 else "-", color=tone, markersize=4)
        axes.axvline(
            prices[result.about.actions.index(result.best_action)],
            color=style.GREY,
            linestyle="--",
            zorder=0,
        )
        axes.set(xlabel="price (the dashed line is the best on average)", ylabel=title)
    demand = found["demand"].axes[0]
    tried = offers > 0
    demand.plot(
        prices[tried],
        pricing.sales[tried] / offers[tried],
        "x",
        color="#1c2128",
        markersize=4,
    )
    demand.set_ylim(-0.03, 1.03)
    return found
