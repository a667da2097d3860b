"""The report on a demand curve: the best price, willingness to pay, and segments."""

import math
from collections import defaultdict
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbayes.base.arrays import Floats
from pmbayes.base.errors import listing
from pmbayes.monitoring.commands.sample import Summary
from pmbayes.monitoring.pricing.demand import Band, Pricing
from pmbayes.monitoring.pricing.segments import Segment
from pmbayes.monitoring.pricing.willingness import Interval, Willingness
from pmbayes.report import style
from pmbayes.report.layout import NOTHING, Document, Section, Table, number, span

_FAMILIES = {"lognormal": "log-normal", "loglogistic": "log-logistic"}
_TITLE = "Demand and the best price"
_CONTRASTS = 6  # contrasts that the opening lines spell out: all those of four segments
_NAMED = 3  # prices worth testing that the opening lines spell out


def document(result: Summary, pricing: Pricing, drawn: str) -> Document:
    """The report on a log with one curve: the decision first, then what it rests on."""
    demand, revenue, log = pricing.demand, pricing.revenue, result.about.read
    assert result.prob_best is not None and result.next_batch is not None
    gain, rises = pricing.gain, log is not None and log.demand_rises
    several = log is not None and log.layout not in ("offers", "totals")
    sold = zip(pricing.sales, pricing.offers, strict=True)
    bands = zip(demand.low, demand.high, strict=True)
    sales = "sold at first" if several else "sold"
    sales += ", reweighted" if log and (log.within or log.effective_people) else ""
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
            + ("" if rises else "demand never rises with the price, and that ")
            + "the price offered did not depend on the buyer, except through their earlier answers."
            + (" Each price is estimated from its own offers." if rises else ""),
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
        *_willingness(result, pricing.willingness_to_pay),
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
    title = _TITLE if result.about.game == "pricing" else f"{_TITLE}: {result.about.game}"
    size = f"{result.about.observations:,} offers" if log is None else log.summary
    return Document(title, f"{size} · {drawn}", _lead(result, pricing), (), table, sections)


def without_a_curve(result: Summary) -> Document:
    """The report on a log with no single answer: that of each reading, or of each product."""
    log = result.about.read
    assert log is not None
    readings = result.readings or {}
    lead = [f"No single best price: {_either(readings)}" if readings else "No single best price."]
    if result.segments and not readings:
        each = (f"{_chosen(part)} for {name}" for name, part in result.segments.items())
        lead = [f"No single best price: it is {listing(each, len(result.segments))}."]
    lead += [log.undecided or "", *([log.adjustments] if readings and log.adjusted else [])]
    lead += _segment_lines(result) if readings else _segment_notes(result)
    rows = [[flags, *_best_price_cells(part)] for flags, part in readings.items()]
    table = Table(["with", "best price", "its chance", "it earns per offer"], rows)
    caption = "Each line is one way to read the log, with its 95% band."
    sections = [Section("The readings", caption, "readings", table)] if readings else []
    sections += _segments(result)
    return Document(
        _TITLE, log.summary, lead, (), sections[0].table if sections else None, sections
    )


def _either(readings: dict[str, Segment]) -> str:
    each = (f"{_chosen(part)} with {flags}" for flags, part in readings.items())
    return f"it is {', but '.join(each)}."


def _chosen(segment: Segment) -> str:
    """A segment's best price, with its chance."""
    if segment.best_action is None:
        return "undecided"
    return f"{segment.best_action} ({number(segment.chance, '.1%')})"


def _best_price_cells(segment: Segment) -> list[str]:
    """A segment's best price, its chance, and what it earns."""
    if segment.pricing is None or segment.best_action is None:
        return [NOTHING] * 3
    (earns,) = segment.pricing.revenue.mean[
        segment.pricing.demand.price == float(segment.best_action)
    ]
    return [segment.best_action, number(segment.chance, ".1%"), number(earns, ".4g")]


def _lead(result: Summary, pricing: Pricing) -> list[str]:
    log, prices = result.about.read, result.about.actions
    if result.best_action is None:
        return [f"No single best price. {result.undecided}", *_segment_lines(result)]
    k, revenue = prices.index(result.best_action), pricing.revenue
    chance = f"{result.chance:.1%} chance of being the best"
    headline = f"Best price on average: {result.best_action} ({chance})."
    if result.worth_testing:
        aside = f"leaving aside {listing(result.worth_testing, _NAMED)}"
        headline = f"Best price that the log supports: {result.best_action} ({chance}, {aside})."
    if result.segments_favor:
        headline += f" But its own segments contradict it: they favour {result.segments_favor}."
    if log and log.only_segment:
        headline += f" This is for {log.only_segment} alone: the segments' currencies differ."
    if log and log.adjustments:
        headline += f" {log.adjustments}"
    after = f", after a unit cost of {pricing.unit_cost:g}" if pricing.unit_cost else ""
    lead = [
        headline,
        *_worth_testing(result.worth_testing, pricing),
        f"It earns {number(revenue.mean[k], '.4g')} per offer{after} "
        f"(95%: {span(revenue.low[k], revenue.high[k])}).",
        f"If testing stops now, it is expected to lose {number(pricing.loss_if_stopped, '.2g')} "
        "per offer against the truly best of these prices. No further test of them can gain more.",
    ]
    if pay := pricing.willingness_to_pay:
        bound = "" if log and log.stated else "at least "
        lead.append(
            f"Willingness to pay: the median is {_median(pay)}, and the mean {bound}"
            f"{_interval(pay.mean_lower_bound)}."
        )
    prior = f"The prior is {result.about.prior}."
    if pricing.prior_weight > 0:
        prior += f" Over all {len(prices)} prices it weighs as much as "
        prior += f"{pricing.prior_weight:,.0f} offers."
    return [*lead, prior, *_segment_lines(result)]


def _worth_testing(prices: list[str] | None, pricing: Pricing | None) -> list[str]:
    if not prices or pricing is None:
        return []
    named = []
    for price in prices:
        (k,) = np.flatnonzero(pricing.demand.price == float(price))
        sold = f" (sold {pricing.sales[k]:,} of {pricing.offers[k]:,})"
        named.append(price + (sold if pricing.offers[k] else ""))
    rests = "Its lead rests" if len(prices) == 1 else "Their leads rest"
    return [f"Worth testing with more offers: {listing(named, _NAMED)}. {rests} on the prior."]


def _segment_lines(result: Summary) -> list[str]:
    """Each segment's answer, and the chances that they differ."""
    lines = []
    for name, segment in (result.segments or {}).items():
        if segment.best_action is not None:
            pay = segment.pricing.willingness_to_pay if segment.pricing else None
            median = f", median valuation {_median(pay)}" if pay else ""
            lines.append(f"{name}: best price {segment.best_action}{median}.")
    pairs = [
        f"{pair.segment} against {pair.against}: a chance of {pair.prob_best_price_differs:.1%} "
        f"that the best price differs, and of {pair.prob_pays_more:.1%} that {pair.segment} pays "
        "more."
        for pair in (result.contrasts or [])[:_CONTRASTS]
    ]
    return lines + _segment_notes(result) + pairs


def _segment_notes(result: Summary) -> list[str]:
    """What sets a segment's reading apart. What they all share is said once."""
    notes = defaultdict[str, list[str]](list)
    segments, whole = result.segments or {}, result.about.read
    for name, part in segments.items():
        texts = _worth_testing(part.worth_testing, part.pricing)
        if part.read and part.read.undecided:
            either = f": {_either(part.readings)}" if part.readings else "."
            texts.append(f"No single best price{either} {part.read.undecided}")
        if part.read and whole and part.read.adjustments not in ("", whole.adjustments):
            texts.append(part.read.adjustments)
        for text in texts:
            notes[text].append(name)
    return [
        text if len(names) == len(segments) else f"{listing(names)}: {text}"
        for text, names in notes.items()
    ]


def _median(pay: Willingness) -> str:
    return _interval(pay.median, "above the top price")


def _interval(value: Interval, endless: str = "unbounded") -> str:
    estimate = endless if value.estimate == math.inf else number(value.estimate)
    return f"{estimate} ({span(value.low, value.high)})" if value.low < math.inf else estimate


def _willingness(result: Summary, pay: Willingness | None) -> list[Section]:
    if pay is None:
        return []
    caption, mean = "Posterior medians with 95% intervals. ", _interval(pay.mean_lower_bound)
    if result.about.read and result.about.read.stated:
        rows = [["as stated", _median(pay), mean]]
        caption += "People may pay less than they state."
    else:
        rows = [["nonparametric", _median(pay), f"at least {mean}"]]
        for family, fit in pay.fits.items():
            rows.append([_FAMILIES[family], _interval(fit.median), _interval(fit.mean)])
        caption += (
            f"About {pay.above_top_price.estimate:.0%} would pay the top price, and the data do "
            "not say how much more, so the mean has no upper bound. If none of them would pay "
            f"more, it is at most {_interval(pay.mean_upper_bound_if_capped)}. "
        )
        caption += (
            "The means of the parametric fits depend on tails that the data do not reach."
            if pay.fits
            else "The log-normal and log-logistic fits need two prices, and none of 0."
        )
    return [Section("Willingness to pay", caption, table=Table(["model", "median", "mean"], rows))]


def _segments(result: Summary) -> list[Section]:
    if not result.segments:
        return []
    rows = []
    for name, segment in result.segments.items():
        pay = segment.pricing.willingness_to_pay if segment.pricing else None
        people = f"{segment.read.people:,}" if segment.read else NOTHING
        valuations = [_median(pay), _interval(pay.mean_lower_bound)] if pay else [NOTHING] * 2
        rows.append([name, people, *_best_price_cells(segment), *valuations])
    pairs = [
        [x.segment, x.against, f"{x.prob_best_price_differs:.1%}", f"{x.prob_pays_more:.1%}"]
        for x in result.contrasts or []
    ]
    best_price = ["best price", "its chance", "it earns"]
    table = Table(["segment", "people", *best_price, "median", "mean, at least"], rows)
    overview = Section("Segments", "Each has its own curve, with no pooling.", "segments", table)
    caption = (
        "With few answers the best prices may differ by chance alone, and the last column stays "
        "near 50%. A value near 0% or 100% is strong evidence that one segment pays more."
    )
    chances = Table(["segment", "against", "best price differs", "pays more"], pairs, 2)
    return [
        overview,
        Section("The chance that they differ", caption, table=chances if pairs else None),
    ]


def figures(result: Summary, pricing: Pricing) -> dict[str, Figure]:
    """Demand, revenue, the fit, and any segments."""
    prices, drawn = pricing.demand.price, {}
    tones = style.colours(["nonparametric", *_FAMILIES.values()])
    gain, tone = pricing.gain, tones["nonparametric"]
    for key, band, title in (
        ("demand", pricing.demand, "chance of a sale"),
        ("revenue", pricing.revenue, f"{gain} per offer"),
    ):
        drawn[key], (axes,) = style.grid(1, 1, 2.8)
        _curve(axes, prices, band, tone)
        axes.set(xlabel="price", ylabel=title)
        if result.best_action is not None:
            at = prices[result.about.actions.index(result.best_action)]
            axes.axvline(at, color=style.GREY, linestyle="--", zorder=0)
            axes.set_xlabel("price (the dashed line marks the best)")

    drawn["fit"], (axes,) = style.grid(1, 1, 2.8)
    low, high, width = pricing.predicted.low, pricing.predicted.high, min(5, 200 / len(prices))
    handles: dict[str, Artist] = {
        "nonparametric": axes.vlines(prices, low, high, color=tone, linewidth=width, alpha=0.45)
    }
    fits = pricing.willingness_to_pay.fits if pricing.willingness_to_pay else {}
    for key, fit in fits.items():
        (handles[_FAMILIES[key]],) = axes.plot(prices, fit.demand, color=tones[_FAMILIES[key]])
    (handles["observed"],) = axes.plot(prices, pricing.observed, "x", color="#1c2128", markersize=5)
    axes.set(xlabel="price", ylabel="share that sold")
    style.legend(drawn["fit"], handles)

    drawn["demand"].axes[0].set_ylim(0)
    return drawn | side_by_side(result)


def side_by_side(result: Summary) -> dict[str, Figure]:
    """The curves of any readings, and of any segments."""
    drawn, apart = {}, bool(result.about.read and result.about.read.only_segment)
    for key, parts in (("readings", result.readings), ("segments", result.segments)):
        if curves := {name: part.pricing for name, part in (parts or {}).items() if part.pricing}:
            drawn[key] = _curves(curves, apart and key == "segments")
    return drawn


def _curves(curves: dict[str, Pricing], apart: bool) -> Figure:
    """Demand and earnings in two shared panels, or `apart` where the currencies differ."""
    figure, panels = style.grid(2 * len(curves) if apart else 2, 2, 2.8)
    handles, panel = {}, cycle(panels)
    gain = " or ".join(sorted({part.gain for part in curves.values()}))
    for name, tone in style.colours(curves).items():
        part, left, right = curves[name], next(panel), next(panel)
        handles[name] = _curve(left, part.demand.price, part.demand, tone)
        _curve(right, part.demand.price, part.revenue, tone)
        left.set(xlabel="price", ylabel="chance of a sale")
        right.set(xlabel="price", ylabel=f"{gain} per offer")
    for left in panels[::2]:
        left.set_ylim(0)
    style.legend(figure, handles)
    return figure


def _curve(axes: Axes, prices: Floats, band: Band, tone: str) -> Artist:
    axes.fill_between(prices, band.low, band.high, color=tone, alpha=0.2, linewidth=0)
    line = "o-" if len(prices) <= 30 else "-"
    return axes.plot(prices, band.mean, line, color=tone, markersize=4)[0]
