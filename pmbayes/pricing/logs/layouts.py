"""Which columns of a log hold what: the layouts, known by their headers or by flags."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pmbayes.errors import InputError, unknown
from pmbayes.io.table import Row
from pmbayes.names import currency, fold, label, number

# Each role's usual headers. A later group serves only where no earlier one is found.
_HEADERS: dict[str, list[tuple[str, ...]]] = {
    "action": [("action", "price"), ("bid",)],
    "feedback": [("feedback", "bought"), ("answer",)],
    "visitors": [("visitors", "offers")],
    "conversions": [("conversions", "orders", "sales", "bought")],
    **{role: [(role,)] for role in ("count", "yes", "no", "lower", "upper", "answers")},
    **{role: [(role,)] for role in ("bid1", "answer1", "bid2", "answer2", "bidh", "bidl")},
    "id": [],
    "by": [],
}
_COUNTED = ("count", "yes", "no", "visitors", "conversions")
_ALIASES = {"price": "action", "bid": "action", "bought": "feedback"}
_FLAGS = {"action": "--price-column", "feedback": "--bought-column", "by": "--by"}


@dataclass(frozen=True)
class Layout:
    """The roles that it needs. `count` and `by` may join any, and `id` the first."""

    name: str
    roles: tuple[str, ...]


OFFERS = Layout("offers", ("action", "feedback"))
YES_NO = Layout("totals", ("action", "yes", "no"))
VISITORS = Layout("totals", ("action", "visitors", "conversions"))
TWO_BIDS = Layout("two bids", ("bid1", "answer1", "bid2", "answer2"))
HIGH_LOW = Layout("two bids", ("bid1", "bidh", "bidl", "answers"))
INTERVALS = Layout("intervals", ("lower", "upper"))
PRICE_LAYOUTS = (OFFERS, YES_NO, VISITORS, TWO_BIDS, HIGH_LOW, INTERVALS)


def flag(role: str) -> str:
    """The flag that names a role's column."""
    return _FLAGS.get(role, f"--{role}-column")


def key(header: object) -> str:
    """A header's letters and digits, without a unit as in "Price ($)"."""
    return re.sub(r"[(\[].*[)\]]$|[\W_]", "", fold(label(header)))


class Headers:
    """Recognises the header of one of `layouts`. `columns` names those that are not the usual."""

    def __init__(self, layouts: Sequence[Layout], columns: Mapping[str, str] | None) -> None:
        self.named = {_ALIASES.get(role, role): name for role, name in (columns or {}).items()}
        optional = {"count", "by"} if len(layouts) > 1 else {"count"}
        known = {role for layout in layouts for role in layout.roles} | optional
        for role in self.named:
            if role not in known | ({"id"} if len(layouts) > 1 else set()):
                if role in _HEADERS:
                    raise InputError(f"{flag(role)} goes with the game pricing")
                raise unknown("column role", role, sorted(known))
        needed = set(self.named) - optional
        self._layouts = [
            one for one in layouts if needed <= {*one.roles, *["id"] * (one is OFFERS)}
        ]
        if not self._layouts:
            raise InputError(f"{' and '.join(map(flag, sorted(needed)))} belong to no one layout")

    def wanted(self, row: Row) -> str:
        """What would make a header of `row`, for a message."""
        places = self._places(row)
        for role, name in self.named.items():
            if not places[role]:
                return f'a column "{label(name)}", for {flag(role)}'
        usual = {"action": "price", "feedback": "bought"}
        sets = [
            ",".join(label(self.named.get(role, usual.get(role, role))) for role in one.roles)
            for one in self._layouts
        ]
        nearest = max(self._layouts, key=lambda one: sum(bool(places[x]) for x in one.roles))
        flags = " and ".join(flag(role) for role in nearest.roles if not places[role])
        return f"the columns {' or '.join(sets)}. Name yours with flags such as {flags}"

    def fits(self, row: Row) -> bool:
        """Whether `row` is a header."""
        return bool(self._complete(self._places(row)))

    def choose(self, header: Row, first: Row) -> tuple[Layout, dict[str, int]]:
        """The layout, and each role's column. The `first` row says if `bought` holds words."""
        places = self._places(header)
        fitting = self._complete(places)
        if VISITORS in fitting and OFFERS in fitting:
            (sold, *_), totals = places["feedback"], places["conversions"]
            if sold < len(first) and label(first[sold]) and number(first[sold]) is None:
                places["conversions"] = [k for k in totals if k != sold]
                fitting = self._complete(places)
            elif sold in totals:
                fitting.remove(OFFERS)
        if len(fitting) > 1:
            shared = Counter(role for one in fitting for role in one.roles)
            ways = [
                ",".join(label(header[places[role][0]]) for role in one.roles)
                + f" (name {flag(min(one.roles, key=shared.__getitem__))})"
                for one in fitting
            ]
            raise InputError(f"it has two readings: by {' or by '.join(ways)}")
        roles = [role for role in (*fitting[0].roles, "count", "id", "by") if places[role]]
        for role in roles:
            if len(places[role]) > 1:
                names = " and ".join(f'"{label(header[k])}"' for k in places[role])
                raise InputError(
                    f"columns {names} could both be the {role}; rename one, or name it with "
                    f"{flag(role)}"
                )
        chosen = {role: places[role][0] for role in roles}
        for role in chosen.keys() & _COUNTED - self.named.keys():
            name = label(header[chosen[role]])
            if currency(name) or re.search(r"%|percent|pct|rate|share|usd|eur|gbp", fold(name)):
                raise InputError(
                    f'column "{name}" holds money or shares; name a column of counts with '
                    f"{flag(role)}"
                )
        if len(set(chosen.values())) < len(chosen):
            raise InputError(f"{', '.join(map(flag, self.named))} must name different columns")
        return fitting[0], chosen

    def _places(self, row: Row) -> dict[str, list[int]]:
        cells = [fold(label(cell)) for cell in row]
        loose = [re.sub(r"[(\[].*[)\]]$|[\s_]", "", cell) for cell in cells]  # as in "Price ($)"
        places = {
            role: [k for k, cell in enumerate(cells) if cell == fold(label(name))]
            for role, name in self.named.items()
        }
        taken = {k for found in places.values() for k in found}
        for role in _HEADERS.keys() - places.keys():
            tries = (
                [k for k, cell in enumerate(spelt) if cell in group and k not in taken]
                for spelt in (cells, loose)
                for group in _HEADERS[role]
            )
            places[role] = next(filter(None, tries), [])
        return places

    def _complete(self, places: dict[str, list[int]]) -> list[Layout]:
        return [one for one in self._layouts if all(places[x] for x in (*one.roles, *self.named))]
