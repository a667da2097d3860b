"""Which columns of a log hold what: the layouts, known by their headers or by flags."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pmbayes.base.errors import InputError, unknown
from pmbayes.base.names import currency, fold, label, number
from pmbayes.io.table import Row

# Each role's usual headers. A later group serves only where no earlier one is found.
_HEADERS: dict[str, list[tuple[str, ...]]] = {
    "action": [("action", "price"), ("bid",)],
    "feedback": [("feedback", "bought"), ("answer",)],
    "visitors": [("visitors", "offers")],
    "conversions": [("conversions", "orders", "sales", "bought")],
    **{role: [(role,)] for role in ("count", "yes", "no", "lower", "upper", "answers")},
    **{role: [(role,)] for role in ("bid1", "answer1", "bid2", "answer2", "bidh", "bidl")},
    "wtp": [("wtp", "maxwtp", "willingness_to_pay")],  # with spaces it may be a title
    **{role: [] for role in ("id", "by")},
}
COUNTED = ("count", "yes", "no", "visitors", "conversions")
_ALIASES = {"price": "action", "bid": "action", "bought": "feedback"}
_FLAGS = {
    "action": "--price-column",
    "feedback": "--bought-column",
    "by": "--by",
    "within": "--within",
    "once": "--once-per",
}
_OPTIONAL = ("count", "by")
_EXTRA_ROLES = ("weight", "cost", "once", "within", "ignore")  # these belong to no layout
ColumnNames = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class LogLayout:
    """A layout's name and the roles that it needs. Any may add `count` and `by`, offers `id`."""

    name: str
    roles: tuple[str, ...]


OFFERS = LogLayout("offers", ("action", "feedback"))
YES_NO = LogLayout("totals", ("action", "yes", "no"))
VISITORS = LogLayout("totals", ("action", "visitors", "conversions"))
TWO_BIDS = LogLayout("two bids", ("bid1", "answer1", "bid2", "answer2"))
HIGH_LOW = LogLayout("two bids", ("bid1", "bidh", "bidl", "answers"))
INTERVALS = LogLayout("intervals", ("lower", "upper"))
STATED = LogLayout("stated amounts", ("wtp",))
_PRICE_LAYOUTS = (OFFERS, YES_NO, VISITORS, TWO_BIDS, HIGH_LOW, INTERVALS, STATED)


def flag(role: str) -> str:
    """The flag that names a role's column."""
    return _FLAGS.get(role, f"--{role}-column")


class Headers:
    """Recognises a log's header. `columns` names those that are not the usual.

    A log of `prices` may have any layout. That of another game has a row an observation.
    """

    def __init__(self, columns: ColumnNames | None, *, prices: bool) -> None:
        self.named: dict[str, str] = {}
        self._extra: list[tuple[str, str]] = []
        for role, given in (columns or {}).items():
            names = list(given) if isinstance(given, list | tuple) else [label(given)]
            if len(names) > 1 and role not in ("within", "ignore"):
                raise InputError(f"{flag(role)} takes one column")
            if role in _EXTRA_ROLES and (prices or role == "ignore"):
                self._extra += [(role, name) for name in names]
            elif names:
                self.named[_ALIASES.get(role, role)] = names[0]
        self.prices = prices
        layouts, optional = (_PRICE_LAYOUTS, {*_OPTIONAL}) if prices else ([OFFERS], {"count"})
        known = {role for layout in layouts for role in layout.roles} | optional
        for role in self.named:
            if role not in (*_HEADERS, *_EXTRA_ROLES):
                raise unknown(
                    "column role", role, sorted({*known, *_EXTRA_ROLES} if prices else known)
                )
            if not prices and role not in known:
                raise InputError(f"{flag(role)} goes with the game pricing")
        needed = set(self.named) - optional
        self._layouts = [OFFERS] if needed <= {*OFFERS.roles, "id"} else []
        self._layouts += [layout for layout in layouts[1:] if needed <= set(layout.roles)]
        if not self._layouts:
            raise InputError(f"{' and '.join(map(flag, sorted(needed)))} belong to no one layout")

    def wanted(self, row: Row) -> str:
        """What `row` lacks to be a header, as part of an error message."""
        found = self._candidate_columns(row)
        for role, name in (*self.named.items(), *self._extra):
            if not _indices_of(row, name):
                return f'a column "{label(name)}", for {flag(role)}'
        usual = {"action": "price", "feedback": "bought"}
        sets = [
            ",".join(label(self.named.get(role, usual.get(role, role))) for role in layout.roles)
            for layout in self._layouts
        ]
        present = {role for role in found if found[role]}
        nearest = max(self._layouts, key=lambda layout: len(present.intersection(layout.roles)))
        flags = " and ".join(flag(role) for role in nearest.roles if role not in present)
        return f"the columns {' or '.join(sets)}. Name yours with flags such as {flags}"

    def fits(self, row: Row) -> bool:
        """Whether `row` is a header."""
        present = all(_indices_of(row, name) for _, name in self._extra)
        return present and bool(self._complete(self._candidate_columns(row)))

    def extra_roles(self, header: Row) -> dict[int, str]:
        """The role of each column that is named, but is no part of a layout."""
        roles = {k: role for role, name in self._extra for k in _indices_of(header, name)}
        named = [fold(label(name)) for _, name in (*self.named.items(), *self._extra)]
        if self._extra and len(set(named)) < len(named):
            flags = dict.fromkeys(flag(role) for role, _ in (*self.named.items(), *self._extra))
            raise InputError(f"{', '.join(flags)} must name different columns")
        return roles

    def choose(self, header: Row, first: Row) -> tuple[LogLayout, dict[str, int]]:
        """The layout, and each role's column. The `first` row says if `bought` holds words."""
        found = self._candidate_columns(header)
        fitting = self._complete(found)
        if VISITORS in fitting and OFFERS in fitting:
            (sold, *_), totals = found["feedback"], found["conversions"]
            if sold < len(first) and label(first[sold]) and number(first[sold]) is None:
                found["conversions"] = [k for k in totals if k != sold]
                fitting = self._complete(found)
            elif sold in totals:
                fitting.remove(OFFERS)
        fitting = [layout for layout in fitting if layout is not STATED] or fitting
        if len(fitting) > 1:
            shared = Counter(role for layout in fitting for role in layout.roles)
            ways = [
                ",".join(label(header[found[role][0]]) for role in layout.roles)
                + f" (name {flag(min(layout.roles, key=shared.__getitem__))})"
                for layout in fitting
            ]
            raise InputError(f"it has two readings: by {' or by '.join(ways)}")
        return fitting[0], self._columns(fitting[0], found, header)

    def _columns(
        self, layout: LogLayout, found: dict[str, list[int]], header: Row
    ) -> dict[str, int]:
        """The column of each role. Refuses a tie, and a column of counts that is named as money."""
        roles = [role for role in (*layout.roles, "id", *_OPTIONAL) if found[role]]
        for role in roles:
            if len(found[role]) > 1:
                names = " and ".join(f'"{label(header[k])}"' for k in found[role])
                raise InputError(
                    f"columns {names} could both be the {role}; rename one, or name it with "
                    f"{flag(role)}"
                )
        chosen = {role: found[role][0] for role in roles}
        for role in chosen.keys() & COUNTED - self.named.keys():
            name = label(header[chosen[role]])
            if currency(name) or re.search(r"%|percent|pct|rate|share|usd|eur|gbp", fold(name)):
                raise InputError(
                    f'column "{name}" holds money or shares; name a column of counts with '
                    f"{flag(role)}"
                )
        if len(set(chosen.values())) < len(chosen):
            raise InputError(f"{', '.join(map(flag, self.named))} must name different columns")
        return chosen

    def _candidate_columns(self, row: Row) -> dict[str, list[int]]:
        cells = [fold(label(cell)) for cell in row]
        loose = [re.sub(r"[(\[].*[)\]]$|[\s_]", "", cell) for cell in cells]  # as in "Price ($)"
        found = {role: _indices_of(row, name) for role, name in self.named.items()}
        taken = {k for named in found.values() for k in named}
        taken |= {k for _, name in self._extra for k in _indices_of(row, name)}
        for role in _HEADERS.keys() - found.keys():
            matches = (
                [k for k, cell in enumerate(spelt) if cell in group and k not in taken]
                for spelt in (cells, loose)
                for group in _HEADERS[role]
            )
            found[role] = next(filter(None, matches), [])
        return found

    def _complete(self, found: dict[str, list[int]]) -> list[LogLayout]:
        present = {role for role in found if found[role]}
        return [layout for layout in self._layouts if present >= {*layout.roles, *self.named}]


def _indices_of(row: Row, name: str) -> list[int]:
    """Where `name` stands in a header, whatever its letter case."""
    return [k for k, cell in enumerate(row) if fold(label(cell)) == fold(label(name))]
