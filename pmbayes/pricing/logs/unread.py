"""What a column of a log that was not read may hold, by its header and its values."""

import re
from collections.abc import Collection

from pmbayes.io.table import Row
from pmbayes.names import currency, fold, label

_COUNTS = (
    "n|size|freq.*|times|offers|people|persons|respondents|responses|cases|n?obs|num|number"
    "|(number|num|no|n)of.*|n(people|resp.*)|counts?|.*(?<!dis)(?<!ac)count"
)
_TOTALS = (
    ".*(visitors|visits|(?<!re)views|impressions|sessions|users|traffic|clicks|trials|shown).*"
    "|total.*|conversions|orders|sales|purchases|yes|no"
)
_ASKED = "(bid|price|offer|answer|bought|response|r)"
_FOLLOW_UP = (
    rf"{_ASKED}([1-9]|h|l|hi|lo|high|low)|(2nd|next){_ASKED}|.*(second(?!s)|follow).*|lower|upper"
)
_WHO = "resp|respondent|person|participant|subject|user|customer|client|buyer|visitor|household"
_PERSON = f"id|(response|case|hh|p|u)id|({_WHO})(id|no|nr|number)?"
_GROUPS = (
    "(date|day|week|month|quarter|year|hour|period|wave|phase|region|country|state|city|market"
    "|store|shop|site|channel|campaign|cohort|batch)(id|no|number|name|code)?"
)
_RESULTS = f"{_COUNTS}|{_TOTALS}|{_FOLLOW_UP}|.*(rate|revenue|profit|amount|paid|conv|cvr).*"
_CURRENCY = "(.*(?<!con)currency|ccy|curr?|währung|devise|moneda|moeda|valuta)(code|name|symbol)?"
_CODES = (
    "usd|eur|gbp|jpy|cny|chf|cad|aud|nzd|sek|nok|dkk|isk|pln|czk|huf|bgn|ron|rub|uah|try|ils|aed|sar"
    "|inr|pkr|idr|myr|thb|vnd|php|sgd|hkd|twd|krw|brl|mxn|ars|clp|cop|pen|zar|ngn|kes|egp"
)
_NO_ANSWER = (
    r"(-+|\?|\.|na|n/a|#n/a|nan|none|null|missing|dk|(i )?do(n['’]?t| not) know|unsure|not sure"
    r"|refused|no answer|unanswered|prefer not to (say|answer))"
)
_UNANSWERED = re.compile(rf"|{_NO_ANSWER}(( ?/ ?| or ){_NO_ANSWER})*")
_SIGNS = {"$": "usd", "€": "eur", "£": "gbp"}
_DATE = re.compile(r"\d{1,4}([./-])\d\d?\1\d{1,4}")
_WHOLE = re.compile(r"\d+([,. ]\d{3})*([.,]0+)?")
_WATCHED = 5_000  # people, among whom a repeat is looked for


class Unread:
    """The columns that are not `read`.

    Attributes
    ----------
    others : the header at the place of each that does not say who answered
    person : the place of the one that says who answered, if there is any
    repeats : whether someone stands in it twice
    """

    def __init__(self, header: list[str], read: Collection[int]) -> None:
        self._names = {k: name.strip() for k, name in enumerate(header) if k not in read}
        keys = {k: _key(name) for k, name in self._names.items() if name}
        people = [k for k in keys if re.fullmatch(_PERSON, keys[k])]
        self.person = min(people, key=lambda k: keys[k] == "id", default=None)
        self.others = {k: " ".join(self._names[k].split()) for k in keys if k not in people}
        self._whole = list(self.others)
        self._people, self._last, self.repeats = set[object](), object(), False

    def see_kind_of_row(self, cells: Row) -> None:
        """Note which columns still hold whole numbers only."""
        self._whole = [k for k in self._whole if _WHOLE.fullmatch(label(cells[k]))]

    def see_person(self, person: object) -> None:
        """Note whether they answered before: just now, or among the first people."""
        if person == self._last or person in self._people:
            self.repeats = True
        elif person != "":
            self._last = person
            if len(self._people) < _WATCHED:
                self._people.add(person)

    def warnings(self, *, prices: bool, summed: bool, stackable: bool) -> list[tuple[str, str]]:
        """Each doubtful column's name, and the rest of a sentence about it."""
        doubts = [
            (self._names[k], doubt)
            for k in self.others
            if (doubt := _doubt(_key(self._names[k]), prices, k in self._whole, summed))
        ]
        if self.person is not None and self.repeats:
            name = self._names[self.person]
            cure = f'--id-column "{name}"' if stackable else "one row a person"
            doubt = "repeats, but each row was read as a different person. If one person answered"
            doubts.append((name, f"{doubt} several times, use {cure}."))
        return doubts


def currencies(header: str, values: Collection[str]) -> dict[str, str]:
    """The currency that each of a column's `values` names; none, if it holds something else."""
    codes = {value: _SIGNS.get(value, value) for value in values if not is_unanswered(value)}
    known = [
        code for code in codes.values() if re.fullmatch(_CODES, code) or code == currency(code)
    ]
    shown = re.fullmatch(_CURRENCY, _key(header)) or 2 * len(known) > len(codes)
    return {value: code.upper() for value, code in codes.items() if shown}


def is_unanswered(cell: object) -> bool:
    """Whether a cell is blank, or says that its value is not known."""
    return bool(_UNANSWERED.fullmatch(fold(label(cell).replace("_", " "))))


def names_a_currency(header: str) -> bool:
    """As "Price (USD)" does, whatever the currency in which people then paid."""
    return any(re.fullmatch(_CODES, word) for word in re.split(r"[\W_]", fold(header)))


def groups_buyers(header: str, values: Collection[str], side_by_side: float, last: bool) -> bool:
    """Whether a column may sort buyers into groups, and is no result or label of its row.

    `side_by_side` is the share of the offers whose value has several prices. Equal numbers may
    meet at two prices by chance, so they must mostly do so, and not stand `last`, after the counts.
    """
    name = _key(header)
    if re.fullmatch(_GROUPS, name) or all(map(_DATE.fullmatch, values)):
        return True
    if any(letter.isalpha() for value in values for letter in value):
        return side_by_side > 0 and not re.fullmatch(_FOLLOW_UP, name)
    return side_by_side > 1 / 2 and not last and not re.fullmatch(_RESULTS, name)


def _key(header: str) -> str:
    """A header's letters and digits, without a unit as in "Price ($)"."""
    return re.sub(r"[(\[].*[)\]]$|[\W_]", "", fold(label(header)))


def _doubt(name: str, prices: bool, whole: bool, summed: bool) -> str:
    """Of a column that may hold `whole` numbers, in a log that may look `summed`; or ""."""
    if prices and whole and re.fullmatch(_TOTALS, name):
        return (
            "looks like a total, and was not read. For totals, name the columns with "
            "--visitors-column and --conversions-column."
        )
    if prices and re.fullmatch(_FOLLOW_UP, name):
        return (
            "looks like a follow-up question, and was not read. Name two bids with --bid1-column, "
            "--answer1-column, --bid2-column and --answer2-column, or give each answer a row and "
            "use --id-column."
        )
    if whole and (summed or re.fullmatch(_COUNTS + "|weights?", name)):
        return (
            "was not read. If it says how many times each row happened, name it with "
            "--count-column."
        )
    if re.fullmatch("(survey|sample|sampling)?(weights?|wt|wgt)", name):
        return "was not read: every answer counts alike, whatever its weight."
    return ""
