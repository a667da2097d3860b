"""The report on a demand curve: the best price, willingness to pay, and segments."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.arrays import Floats
from pmbayes.jobs.sample import Summary
from pmbayes.pricing.demand import Band, Pricing
from pmbayes.pricing.willingness import Interval
from pmbayes.report import style
from pmbayes.report.layout import NOTHING, Document, Section, Table, number, read, span

_FAMILIES = {"lognormal": "log-normal", "loglogistic": "log-logistic"}


def best(result: Summary, kind: str) -> str:
    """The sentence on the best action."""
    chance = result.prob_best[result.about.actions.index(result.best_action)]
    return f"Best {kind} on average: {result.best_action} ({chance:.1%} chance of being the best)."


def document(result: Summary, pricing: Pricing, drawn: str) -> Document:
    """The decision first, then what it rests on."""
    demand, revenue, log = pricing.demand, pricing.revenue, result.about.read
    gain = "profit" if pricing.unit_cost else "revenue"
    several = log is not None and log.layout not in ("offers", "totals")
    table = Table(
        [
            "price",
            "sold at first" if several else "sold",
            "demand",
            "95% band",
            gain,
            "best",
            "next",
        ],
        [
            [
                price,
                f"{pricing.sales[i]:,}/{pricing.offers[i]:,}" if pricing.offers[i] else NOTHING,
                f"{demand.mean[i]:.3f}",
                span(demand.low[i], demand.high[i], ".3f"),
                number(revenue.mean[i], ".4g"),
                f"{result.prob_best[i]:.1%}",
                f"{result.next_batch[i]:,}",
            ]
            for i, price in enumerate(result.about.actions)
        ],
    )
    sections = [
        Section(
            "Demand",
            "The chance of a sale at each price, with its 95% band. The model assumes only that "
            "demand never rises with the price, and that the price offered did not depend on the "
            "buyer, but for their earlier answers.",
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
        _willingness(pricing),
        Section(
            "Observed against predicted sales",
            "Crosses are the shares that sold at a first offer. Bars hold 95% of what the free "
            "curve predicts for such a log, so a cross far outside its bar is a poor fit."
            if pricing.offers.any()
            else "The log does not say which prices were offered. Crosses are Turnbull's estimate "
            "from its intervals, and bars are the free curve's 95% band.",
            "fit",
        ),
        *_segments(result),
    ]
    title = "Demand and the best price"
    title += "" if result.about.game == "pricing" else f": {result.about.game}"
    size = f"{result.about.observations:,} offers" if log is None else read(log)
    return Document(title, f"{size} · {drawn}", _lead(result, pricing), (), table, sections)


def _lead(result: Summary, pricing: Pricing) -> list[str]:
    k, revenue = result.about.actions.index(result.best_action), pricing.revenue
    pay, cost = pricing.willingness_to_pay, pricing.unit_cost
    lead = [
        best(result, "price"),
        f"It earns {number(revenue.mean[k], '.4g')} an offer"
        + f", after a unit cost of {cost:g}" * bool(cost)
        + f" (95%: {span(revenue.low[k], revenue.high[k])}).",
        f"If testing stops now, it is expected to lose {number(pricing.loss_if_stopped, '.2g')} an "
        "offer to the truly best of these prices. No further test of them can gain more.",
        f"Willingness to pay: the median is {_interval(pay.median, 'above the top price')}, and "
        f"the mean at least {_interval(pay.mean_lower_bound)}.",
        f"The prior is {result.about.prior}."
        + f" Over all {len(result.about.actions)} prices it weighs as much as "
        f"{pricing.prior_weight:,.0f} offers." * (pricing.prior_weight > 0),
    ]
    lead += [
        f"{name}: best price {one.best_action}, "
        f"median {_interval(one.pricing.willingness_to_pay.median, 'above the top price')}."
        for name, one in (result.segments or {}).items()
    ]
    return lead + [
        f"{one.segment} against {one.against}: a chance of {one.prob_best_price_differs:.1%} that "
        f"the best price differs, and of {one.prob_pays_more:.1%} that {one.segment} pays more."
        for one in (result.contrasts or [])[:6]
    ]


def _interval(one: Interval, endless: str = "unbounded") -> str:
    estimate = endless if one.estimate == math.inf else number(one.estimate)
    return estimate + f" ({span(one.low, one.high)})" * (one.low < math.inf)


def _willingness(pricing: Pricing) -> Section:
    pay = pricing.willingness_to_pay
    free = [
        "free curve",
        _interval(pay.median, "above the top price"),
        f"at least {_interval(pay.mean_lower_bound)}",
    ]
    fits = [
        [_FAMILIES[k], _interval(one.median), _interval(one.mean)] for k, one in pay.fits.items()
    ]
    return Section(
        "Willingness to pay",
        "Posterior medians with 95% intervals. Of the "
        f"{pay.above_top_price.estimate:.0%} who would pay the top price nothing more is known, so "
        "the mean has no upper bound. If none of them would pay more, it is at most "
        f"{_interval(pay.mean_upper_bound_if_capped)}. "
        + (
            "The fits' means rest on their tails, which no answer shows."
            if fits
            else "The log-normal and log-logistic fits need two prices, and none of 0."
        ),
        table=Table(["model", "median", "mean"], [free, *fits]),
    )


def _segments(result: Summary) -> list[Section]:
    if not result.segments:
        return []
    rows = [
        [
            name,
            f"{one.read.people:,}" if one.read else NOTHING,
            one.best_action,
            f"{one.prob_best[result.about.actions.index(one.best_action)]:.1%}",
            _interval(one.pricing.willingness_to_pay.median, "above the top price"),
            _interval(one.pricing.willingness_to_pay.mean_lower_bound),
        ]
        for name, one in result.segments.items()
    ]
    pairs = [
        [x.segment, x.against, f"{x.prob_best_price_differs:.1%}", f"{x.prob_pays_more:.1%}"]
        for x in result.contrasts or []
    ]
    header = ["segment", "people", "best price", "its chance", "median", "mean, at least"]
    return [
        Section(
            "Segments",
            "Each has its own curve, from the same prior.",
            "segments",
            Table(header, rows),
        ),
        Section(
            "The chance that they differ",
            "With few answers the best prices may differ by chance alone, and the last column "
            "stays near 50%. Near 0% or 100%, one segment surely pays more.",
            table=Table(["segment", "against", "best price differs", "pays more"], pairs, 2)
            if pairs
            else None,
        ),
    ]


def figures(result: Summary, pricing: Pricing) -> dict[str, Figure]:
    """Demand, revenue, the fit, and any segments."""
    prices, found = pricing.demand.price, {}
    tones = style.colours(["free curve", *_FAMILIES.values()])
    gain, tone = "profit" if pricing.unit_cost else "revenue", tones["free curve"]
    for key, band, title in (
        ("demand", pricing.demand, "chance of a sale"),
        ("revenue", pricing.revenue, f"{gain} an offer"),
    ):
        found[key], (axes,) = style.grid(1, 1, 2.8)
        _curve(axes, prices, band, tone)
        at = prices[result.about.actions.index(result.best_action)]
        axes.axvline(at, color=style.GREY, linestyle="--", zorder=0)
        axes.set(xlabel="price (the dashed line is the best on average)", ylabel=title)

    found["fit"], (axes,) = style.grid(1, 1, 2.8)
    low, high, width = pricing.predicted.low, pricing.predicted.high, min(5, 200 / len(prices))
    handles: dict[str, Any] = {
        "free curve": axes.vlines(prices, low, high, color=tone, linewidth=width, alpha=0.45)
    }
    for key, fit in pricing.willingness_to_pay.fits.items():
        (handles[_FAMILIES[key]],) = axes.plot(prices, fit.demand, color=tones[_FAMILIES[key]])
    (handles["observed"],) = axes.plot(prices, pricing.observed, "x", color="#1c2128", markersize=5)
    axes.set(xlabel="price", ylabel="share that sold")
    style.legend(found["fit"], handles)

    if result.segments:
        found["segments"], (left, right) = style.grid(2, 2, 2.8)
        handles = {}
        for name, tone in style.colours(result.segments).items():
            handles[name] = _curve(left, prices, result.segments[name].pricing.demand, tone)
            _curve(right, prices, result.segments[name].pricing.revenue, tone)
        left.set(xlabel="price", ylabel="chance of a sale", ylim=0)
        right.set(xlabel="price", ylabel=f"{gain} an offer")
        style.legend(found["segments"], handles)
    found["demand"].axes[0].set_ylim(0)
    return found


def _curve(axes: Axes, prices: Floats, band: Band, tone: str) -> Any:
    axes.fill_between(prices, band.low, band.high, color=tone, alpha=0.2, linewidth=0)
    line = "o-" if len(prices) <= 30 else "-"
    return axes.plot(prices, band.mean, line, color=tone, markersize=4)[0]
