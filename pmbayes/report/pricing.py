"""The report on a demand curve: the best price, willingness to pay, and segments."""

import math
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.arrays import Floats
from pmbayes.jobs.sample import Summary
from pmbayes.pricing.demand import Band, Pricing
from pmbayes.pricing.segments import Segment
from pmbayes.pricing.willingness import Interval
from pmbayes.report import style
from pmbayes.report.layout import NOTHING, Document, Section, Table, number, read, span

_FAMILIES = {"lognormal": "log-normal", "loglogistic": "log-logistic"}
_CONTRASTS = 6  # that the lead spells out: all those of four segments


def best(result: Summary, kind: str) -> str:
    """The sentence on the best action."""
    chance = result.prob_best[result.about.actions.index(result.best_action)]
    return f"Best {kind} on average: {result.best_action} ({chance:.1%} chance of being the best)."


def document(result: Summary, pricing: Pricing, drawn: str) -> Document:
    """The decision first, then what it rests on."""
    demand, revenue, log = pricing.demand, pricing.revenue, result.about.read
    gain = "profit" if pricing.unit_cost else "revenue"
    several = log is not None and log.layout not in ("offers", "totals")
    sold = zip(pricing.sales, pricing.offers, strict=True)
    bands = zip(demand.low, demand.high, strict=True)
    sales = "sold at first" if several else "sold"
    sales += ", reweighted" if log and log.within else ""
    columns = {
        "price": result.about.actions,
        sales: [f"{k:,}/{n:,}" if n else NOTHING for k, n in sold],
        "demand": [f"{mean:.3f}" for mean in demand.mean],
        "95% band": [span(low, high, ".3f") for low, high in bands],
        gain: [number(mean, ".4g") for mean in revenue.mean],
        "best": [f"{chance:.1%}" for chance in result.prob_best],
        "next": [f"{offers:,}" for offers in result.next_batch],
    }
    table = Table.of(columns)
    sections = [
        Section(
            "Demand",
            "The chance of a sale at each price, with its 95% band. The model assumes only that "
            "demand never rises with the price, and that the price offered did not depend on the "
            "buyer, except through their earlier answers.",
            "demand",
        ),
        Section(f"Expected {gain} per offer", "With its 95% band.", "revenue"),
        Section("Each price's chance of being best", "", "best"),
        Section(
            "Price by price",
            f'"next" splits the next {sum(result.next_batch):,} offers in proportion to each '
            "price's chance of being best, as Thompson sampling would.",
            table=table,
        ),
        _willingness(result, pricing),
        Section(
            "Observed against predicted sales",
            "Crosses are the shares that sold at a first offer. Bars are the nonparametric 95% "
            "posterior predictive intervals, so a cross far outside its bar is a poor fit."
            if pricing.offers.any()
            else "The log does not say which prices were offered. Crosses are Turnbull's estimate "
            "from its intervals, and bars are the nonparametric 95% band.",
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
    after = f", after a unit cost of {pricing.unit_cost:g}" if pricing.unit_cost else ""
    prior = f"The prior is {result.about.prior}."
    if pricing.prior_weight > 0:
        prior += f" Over all {len(result.about.actions)} prices it weighs as much as "
        prior += f"{pricing.prior_weight:,.0f} offers."
    headline, log = best(result, "price"), result.about.read
    if result.segments_favor:
        headline += f" But its own segments contradict it: they favour {result.segments_favor}."
    if log and log.only_segment:
        headline += f" This is for {log.only_segment} alone: the segments' currencies differ."
    if log and log.within:
        headline += f' Prices are compared within each "{log.within}", and averaged by traffic.'
    bound = "" if log and log.stated else "at least "
    lead = [
        headline,
        f"It earns {number(revenue.mean[k], '.4g')} per offer{after} "
        f"(95%: {span(revenue.low[k], revenue.high[k])}).",
        f"If testing stops now, it is expected to lose {number(pricing.loss_if_stopped, '.2g')} "
        "per offer against the truly best of these prices. No further test of them can gain more.",
        f"Willingness to pay: the median is {_median(pricing)}, and the mean {bound}"
        f"{_interval(pricing.willingness_to_pay.mean_lower_bound)}.",
        prior,
    ]
    for name, segment in (result.segments or {}).items():
        median = _median(segment.pricing)
        lead.append(f"{name}: best price {segment.best_action}, median valuation {median}.")
    return lead + [
        f"{pair.segment} against {pair.against}: a chance of {pair.prob_best_price_differs:.1%} "
        f"that the best price differs, and of {pair.prob_pays_more:.1%} that {pair.segment} pays "
        "more."
        for pair in (result.contrasts or [])[:_CONTRASTS]
    ]


def _median(pricing: Pricing) -> str:
    return _interval(pricing.willingness_to_pay.median, "above the top price")


def _interval(value: Interval, endless: str = "unbounded") -> str:
    estimate = endless if value.estimate == math.inf else number(value.estimate)
    return f"{estimate} ({span(value.low, value.high)})" if value.low < math.inf else estimate


def _willingness(result: Summary, pricing: Pricing) -> Section:
    pay = pricing.willingness_to_pay
    if result.about.read and result.about.read.stated:
        row = ["as stated", _median(pricing), _interval(pay.mean_lower_bound)]
        caption = "Posterior medians with 95% intervals. People may pay less than they state."
        return Section(
            "Willingness to pay", caption, table=Table(["model", "median", "mean"], [row])
        )
    free = ["nonparametric", _median(pricing), f"at least {_interval(pay.mean_lower_bound)}"]
    fits = [
        [_FAMILIES[k], _interval(fit.median), _interval(fit.mean)] for k, fit in pay.fits.items()
    ]
    return Section(
        "Willingness to pay",
        "Posterior medians with 95% intervals. About "
        f"{pay.above_top_price.estimate:.0%} would pay the top price, and the data do not say how "
        "much more, so the mean has no upper bound. If none of them would pay more, it is at most "
        f"{_interval(pay.mean_upper_bound_if_capped)}. "
        + (
            "The means of the parametric fits depend on tails that the data do not reach."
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
            f"{segment.read.people:,}" if segment.read else NOTHING,
            segment.best_action,
            f"{segment.chance:.1%}",
            _median(segment.pricing),
            _interval(segment.pricing.willingness_to_pay.mean_lower_bound),
        ]
        for name, segment in result.segments.items()
    ]
    pairs = [
        [x.segment, x.against, f"{x.prob_best_price_differs:.1%}", f"{x.prob_pays_more:.1%}"]
        for x in result.contrasts or []
    ]
    header = ["segment", "people", "best price", "its chance", "median", "mean, at least"]
    table = Table(header, rows)
    own = Section("Segments", "Each has its own curve, with no pooling.", "segments", table)
    caption = (
        "With few answers the best prices may differ by chance alone, and the last column stays "
        "near 50%. A value near 0% or 100% is strong evidence that one segment pays more."
    )
    chances = Table(["segment", "against", "best price differs", "pays more"], pairs, 2)
    return [own, Section("The chance that they differ", caption, table=chances if pairs else None)]


def figures(result: Summary, pricing: Pricing) -> dict[str, Figure]:
    """Demand, revenue, the fit, and any segments."""
    prices, drawn = pricing.demand.price, {}
    tones = style.colours(["nonparametric", *_FAMILIES.values()])
    gain, tone = "profit" if pricing.unit_cost else "revenue", tones["nonparametric"]
    for key, band, title in (
        ("demand", pricing.demand, "chance of a sale"),
        ("revenue", pricing.revenue, f"{gain} per offer"),
    ):
        drawn[key], (axes,) = style.grid(1, 1, 2.8)
        _curve(axes, prices, band, tone)
        at = prices[result.about.actions.index(result.best_action)]
        axes.axvline(at, color=style.GREY, linestyle="--", zorder=0)
        axes.set(xlabel="price (the dashed line earns most on average)", ylabel=title)

    drawn["fit"], (axes,) = style.grid(1, 1, 2.8)
    low, high, width = pricing.predicted.low, pricing.predicted.high, min(5, 200 / len(prices))
    handles: dict[str, Any] = {
        "nonparametric": axes.vlines(prices, low, high, color=tone, linewidth=width, alpha=0.45)
    }
    for key, fit in pricing.willingness_to_pay.fits.items():
        (handles[_FAMILIES[key]],) = axes.plot(prices, fit.demand, color=tones[_FAMILIES[key]])
    (handles["observed"],) = axes.plot(prices, pricing.observed, "x", color="#1c2128", markersize=5)
    axes.set(xlabel="price", ylabel="share that sold")
    style.legend(drawn["fit"], handles)

    if result.segments:
        drawn["segments"] = _segment_curves(result, result.segments, gain)
    drawn["demand"].axes[0].set_ylim(0)
    return drawn


def _segment_curves(result: Summary, segments: dict[str, Segment], gain: str) -> Figure:
    """Segments share two panels, unless their currencies differ."""
    apart = result.about.read and result.about.read.only_segment
    figure, panels = style.grid(2 * len(segments) if apart else 2, 2, 2.8)
    handles, panel = {}, cycle(panels)
    for name, tone in style.colours(segments).items():
        own, left, right = segments[name].pricing, next(panel), next(panel)
        handles[name] = _curve(left, own.demand.price, own.demand, tone)
        _curve(right, own.demand.price, own.revenue, tone)
        left.set(xlabel="price", ylabel="chance of a sale")
        right.set(xlabel="price", ylabel=f"{gain} per offer")
    for left in panels[::2]:
        left.set_ylim(0)
    style.legend(figure, handles)
    return figure


def _curve(axes: Axes, prices: Floats, band: Band, tone: str) -> Any:
    axes.fill_between(prices, band.low, band.high, color=tone, alpha=0.2, linewidth=0)
    line = "o-" if len(prices) <= 30 else "-"
    return axes.plot(prices, band.mean, line, color=tone, markersize=4)[0]
