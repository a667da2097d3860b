"""One question for every column that is not used: would reading it change the best price?

Where the reading is clear, it is used. Where it is not, but the answer is the same, the answer
stands. Where the answers differ, the log has no single one, and the reason names the flags.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from pmbayes.base import limits
from pmbayes.base.arrays import Ints
from pmbayes.base.errors import InputError, listing, prefixed
from pmbayes.base.names import real
from pmbayes.monitoring.logs import hints, roles, strata
from pmbayes.monitoring.logs.mix import CrossTable
from pmbayes.monitoring.logs.offers import Offers
from pmbayes.monitoring.logs.reading import Reading
from pmbayes.monitoring.logs.roles import Candidate
from pmbayes.monitoring.logs.rows import Column, first_rows, group_ids

# The tests' levels, over all columns together. The more is at stake, the less evidence is needed.
_CLEARLY = 0.004  # for a changing mix and changing demand, even if no sure answer is at stake
_LIKELY = 0.02  # for a mix that may change the answer; for demand, where prices did not meet
_AT_STAKE = 0.5  # for demand: this times the chance that a sure price would lose by stratifying
_MATTERS = 0.5  # standard errors by which a mix must move some price's earnings to be undone
_BEYOND_NOISE = 3.0  # standard errors between two readings of the same answers
_SURE, _LESS_SURE = 0.9, 0.03  # a chance that counts as sure, and a marked fall in it
_FAR = 2  # the ratio between neighbouring prices at which two groups are hardly one test
_DRIFT_SDS = 4  # a steady drift sets the halves of a log √12 of its sds apart


@dataclass(frozen=True, eq=False)
class Resolution:
    """The reading of a log, or the reason why it has no single one.

    Attributes
    ----------
    reading : the one to use; if the log is `undecided`, the one without the columns in doubt
    undecided : why there is no single best price, and what settles it
    alternatives : the readings that disagree, each under the flags that choose it
    apart : whether the `segments` have prices of their own, and so no common curve
    """

    reading: Reading
    undecided: str | None = None
    alternatives: dict[str, Reading] = field(default_factory=dict)
    segments: dict[str, "Resolution"] = field(default_factory=dict)
    apart: bool = False


def resolve(offers: Offers, unit_cost: float, bins: int | None, *, pooled: bool) -> Resolution:
    """Read a log by the flags that were given, and unless `pooled` by what its columns show."""
    whole, candidates = roles.assign(offers, unit_cost, pooled=pooled)
    resolver, by = _Resolver(offers, candidates, pooled), offers.named("by")
    for column in offers.named("within"):
        if len(column.values) == 1:
            raise InputError(f'--within: "{column.header}" has only one value, or one day')
    binned = whole.in_bins(bins)
    products = [] if pooled else resolver.products(binned, by, offers.currencies_differ)
    if products or offers.currencies_differ:
        segments = {}
        for name, part in _parts(whole, list(dict.fromkeys([*products, *by]))):
            product = replace(part, rows=part.rows.with_own_prices())
            with prefixed(f'segment "{name}"'):
                segments[name] = resolver.answer(product.in_bins(bins))
        if not products:
            return Resolution(binned, segments=segments, apart=True)
        for column in products:
            binned = binned.using(column, "by", "each {} has an answer of its own")
        flag = "--pooled" if by else " ".join(f'--ignore-column "{col.header}"' for col in products)
        reason = (
            f"The values of {_quoted(products)} were offered at different prices, as different "
            f"products are. If they are all one product, {flag} puts them on one curve."
        )
        return Resolution(binned, reason, segments=segments, apart=True)
    resolution, segments = resolver.answer(binned), {}
    for name, part in _parts(binned, by):
        with prefixed(f'segment "{name}"'):
            segments[name] = resolver.answer(part, resolution.reading.within)
    return replace(resolution, segments=segments)


def _parts(reading: Reading, columns: Sequence[Column]) -> Iterator[tuple[str, Reading]]:
    """The name and the reading of each combination of values in `columns` that has people."""
    if not columns:
        return
    rows = reading.rows
    segment = group_ids(*(rows.codes[column] for column in columns))
    if segment.max() >= limits.SEGMENTS:
        raise InputError(
            f"{_quoted(columns)} splits the log into "
            f"{segment.max() + 1:,} parts with prices of their own, over the limit of "
            f"{limits.SEGMENTS}. Split the file, or if it is all one product, use --pooled"
        )
    for k in np.sort(first_rows(segment)):
        name = " / ".join(column.name(rows.codes[column][k]) or "(blank)" for column in columns)
        if (kept := (segment == segment[k]) & (rows.people > 0)).any():
            yield name, replace(reading, rows=rows.take(kept), notes=())


@dataclass(frozen=True, eq=False)
class _Resolver:
    """Finds the products in a log, and the reading of each product or segment."""

    offers: Offers
    candidates: list[Candidate]
    pooled: bool

    def products(self, reading: Reading, by: list[Column], currencies: bool) -> list[Column]:
        """The columns whose values have prices of their own, so that no one curve holds them."""
        found: list[Column] = []
        groupings = self._groupings(reading)
        # A product's name comes before its category, and the coarsest of the others.
        columns = sorted(_unused(reading), key=lambda col: (not _is_product(col), len(col.values)))
        for column in columns:
            if column in by and currencies:
                continue
            known = [col for col in (*found, *(by if currencies else ())) if col is not column]
            parts = [part for _, part in _parts(reading, known)] or [reading]
            if any(_has_own_prices(part, column, column in groupings) for part in parts):
                found.append(column)
        return found

    def answer(self, reading: Reading, inherited: Sequence[Column] = ()) -> Resolution:
        """Resolve a log of one product. It takes the `inherited` strata if they lose no price."""
        for column in self.offers.named("within"):
            reading = reading.with_strata(column)
        if reading.within and reading.standardised.compared.sum() < 2 and reading.left_out:
            raise InputError(
                f"no value of {_quoted(reading.within)} has two prices, so --within cannot compare "
                "them. Use a coarser column, or fewer prices with --bins"
            )
        if self.pooled:
            return Resolution(reading)
        for column in inherited:
            if not column.role and not reading.with_strata(column).left_out:
                reading = reading.with_strata(column)
        reasons, candidates = list[str](), list(self.candidates)
        columns = self._groupings(reading)
        # What the price cannot have caused comes first, and of two periods the finer.
        for column in sorted(columns, key=lambda col: (not _precedes_price(col), -len(col.values))):
            mix = _cross_table(reading, column, reading.stratum)
            if not self._confounds(reading, column, mix, len(columns)):
                continue
            stratified = reading.with_strata(column)
            if not _comparable(reading, stratified, mix):
                reasons.append(
                    f'Demand changes with "{column.header}", but the prices were not offered side '
                    "by side within it, so its effect cannot be told from theirs. Offer them side "
                    f"by side, or accept the plain reading with {_flags_to_ignore([column])}."
                )
            elif stratified.standardised.compared.sum() < 2:
                continue
            elif _precedes_price(column):
                reading = stratified
            else:
                claim = "changes with both demand and the mix of prices"
                apply = partial(Reading.with_strata, column=column)
                candidates.append(Candidate(column, claim, f'--within "{column.header}"', apply))
        return _compare_candidates(reading, candidates, reasons)

    def _groupings(self, reading: Reading) -> list[Column]:
        """The columns that sort people into groups, and are no result or label of their row."""
        rows, found = reading.rows, []
        if not rows.has_offers:
            return []
        for column in _unused(reading):
            mix, tally = _cross_table(reading, column, np.zeros_like(rows.answer)), False
            if count_columns := self.offers.count_columns:
                # Tallies stand after the counts, and are never evenly crossed with the prices.
                repeats = reading.table(group_ids(rows.codes[column]), rows.repeats)
                tally = column.index > max(count_columns) or hints.names_a_tally(column.header)
                tally &= bool((repeats != repeats[:, :1]).any())
            sorts = hints.groups_buyers(column.header, column.values, mix.side_by_side, tally)
            if column.role or _is_product(column) or (sorts and not mix.records_the_sale):
                found.append(column)
        return found

    def _confounds(self, reading: Reading, column: Column, mix: CrossTable, tested: int) -> bool:
        """Whether the mix and demand both change with a column, by enough to move the answer."""
        # The mix chooses the order, so that trying several costs the test of demand no power.
        rank = max(_ranks(column), key=mix.mix_trend)
        same_mix, same_demand = mix.p_values(rank)
        if not column.role and same_mix > _LIKELY / tested:
            return False
        stratified = reading.with_strata(column)
        if stratified.left_out > (reading.left_out if reading.within else 0):
            return same_demand <= _LIKELY
        if stratified.earnings.best != reading.earnings.best or _less_sure(stratified, reading):
            # A χ² over many values is weak, so one test is aimed at the change that would mislead:
            # a trend where the mix drifts, and otherwise the shift between the two readings.
            before, after = reading.earnings, stratified.earnings
            z = mix.demand_trend(rank) if mix.mix_drifts(rank) else after.shift_from(before)
            left = after.chance if after.best == before.best else 1 - after.chance
            level = _AT_STAKE * (before.chance - left) if before.chance > _SURE else _CLEARLY
            return bool(column.role) or same_demand <= _CLEARLY or 2 * ndtr(-z) <= level
        clearly = max(same_mix, same_demand) <= _CLEARLY / tested
        tried = np.isfinite(stratified.earnings.mean + reading.earnings.mean)
        moved = np.abs(stratified.earnings.mean[tried] - reading.earnings.mean[tried])
        return clearly and bool((moved > _MATTERS * reading.earnings.se[tried]).any())


def _compare_candidates(
    reading: Reading, candidates: list[Candidate], reasons: list[str]
) -> Resolution:
    """See which candidates change the best price. If none does, give the least sure reading."""
    alternatives, agreeing = dict[Candidate, Reading](), list[Reading]()
    for candidate in candidates:
        other = candidate.apply(reading)
        if candidate.reweights and not other.earnings.shift_from(reading.earnings) > _BEYOND_NOISE:
            continue
        if other.earnings.best != reading.earnings.best:
            alternatives[candidate] = other
        elif _less_sure(other, reading):
            agreeing.append(other)
    if alternatives:
        plain = _flags_to_ignore([candidate.column for candidate in alternatives])
        reasons += [candidate.advice for candidate in alternatives]
        reasons.append(f"Otherwise use {plain}, or --pooled for the plain reading.")
        readings = {candidate.flag: other for candidate, other in alternatives.items()}
        return Resolution(reading, " ".join(reasons), readings | {plain: reading})
    if reasons:
        return Resolution(reading, " ".join(reasons))
    return Resolution(min(agreeing, key=lambda other: other.earnings.chance, default=reading))


def _unused(reading: Reading) -> list[Column]:
    """The columns that have no role yet but to name segments, and that can group the rows."""
    used = {adjustment.column for adjustment in reading.adjusted}
    return [
        column
        for column, codes in reading.rows.codes.items()
        if column.role in ("", "by") and column.header not in used
        if len(column.values) <= limits.GROUPS and np.ptp(codes)
    ]


def _quoted(columns: Sequence[Column]) -> str:
    return " and ".join(f'"{column.header}"' for column in columns)


def _flags_to_ignore(columns: Sequence[Column]) -> str:
    """The flags that leave these columns out."""
    if any(column.role for column in columns):
        return "--pooled"
    return listing(dict.fromkeys(f'--ignore-column "{col.header}"' for col in columns), 20, " ")


def _less_sure(other: Reading, reading: Reading) -> bool:
    """Whether `other` is unsure of its best price, and markedly less sure than `reading`."""
    return other.earnings.chance < min(_SURE, reading.earnings.chance - _LESS_SURE)


def _precedes_price(column: Column) -> bool:
    """Whether the price cannot have caused a column: it is a period, or the user's own segments."""
    return column.role == "by" or hints.is_period(column.header, column.values)


def _is_product(column: Column) -> bool:
    return hints.names_products(column.header)


def _cross_table(reading: Reading, column: Column, stratum: Ints) -> CrossTable:
    rows = reading.rows
    return CrossTable.of(stratum, rows.codes[column], rows.price, rows.sold, reading.weighted)


def _ranks(column: Column) -> list[Ints]:
    """Each value's rank among numbers or ISO dates, and for other dates in the log's own order."""
    values = list(column.values)
    numbers = [real(value) for value in values]
    order = sorted(range(len(values)), key=lambda k: (numbers[k] or 0, len(values[k]), values[k]))
    ranks = [np.argsort(order)]
    if order != sorted(order) and hints.is_period(column.header, column.values):
        ranks.append(np.arange(len(values)))
    return ranks


def _has_own_prices(reading: Reading, column: Column, grouping: bool) -> bool:
    """Whether a column's values were offered at different prices, beyond chance.

    Products must only differ in their prices. Any other column must part them into families that
    share none: two that each hold a test, or one that does and others far from it. A variant's
    name has one price to each value, and so does neither. Numbers that are no `grouping`, and may
    be a row's results, must do both.
    """
    if not reading.rows.has_offers:
        return _is_product(column) and bool(np.ptp(reading.rows.codes[column]))
    if hints.is_period(column.header, column.values):
        return False
    offers = reading.table(group_ids(reading.rows.codes[column]), reading.rows.people)
    expected = np.outer(offers.sum(axis=1), offers.sum(axis=0)) / offers.sum()
    gaps, tried = np.where(offers > 0, 0, expected), offers.any(axis=0)
    family, prices = strata.families(offers > 0)[tried], np.array(reading.rows.prices)[tried]
    sizes = np.unique(family, return_counts=True)[1]
    if _is_product(column):
        return len(sizes) > 1 or bool(np.exp(-gaps.max()) < _CLEARLY / gaps.size)
    if hints.labels_prices(column.header, column.values) or np.exp(-gaps.sum() / 2) > _CLEARLY:
        return False
    far = (prices[1:] >= _FAR * prices[:-1])[np.diff(family) != 0]
    tests = np.count_nonzero(sizes > 1)
    if grouping:
        return bool(tests > 1 or (tests and far.any()))
    is_code = not (hints.names_a_result(column.header) or hints.names_a_tally(column.header))
    return bool(is_code and tests == len(sizes) > 1 and far.all())


def _comparable(reading: Reading, stratified: Reading, mix: CrossTable) -> bool:
    """Whether the best price beats those never offered beside it by more than demand varies."""
    earned, compared = reading.earnings.mean, stratified.standardised.compared
    family = strata.families(stratified.table(stratified.stratum, stratified.weighted) > 0)
    best = stratified.earnings.best if compared[earned.argmax()] else earned.argmax()
    if not compared[best] and compared.sum() > 1:
        return False
    apart = earned[family != family[best]].max(initial=-np.inf)
    return bool(apart * np.exp(_DRIFT_SDS * mix.demand_sd()) < earned[best])
