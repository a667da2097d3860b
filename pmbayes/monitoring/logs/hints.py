"""What a column of a log may hold, to judge by its header and its values."""

import re
from collections.abc import Collection

from pmbayes.base.names import currency, fold, label

# Patterns of headers, in lower case and without spaces or punctuation; then patterns of values.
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
_WHO = (
    "resp|respondent|person|participant|subject|user|cust|customer|client|buyer|visitor|household"
    "|shopper|member|account|subscriber|panell?ist|lead|contact|cookie|kunden?"
)
_PERSON = (
    f"id|(response|case|hh|p|u|anonymous|distinct|device|userpseudo)id|(hashed)?e?mail(address|hash)?"
    f"|({_WHO})(id|no|nr|num|number|key|uuid|guid|hash|name|email|ref|code)?"
)
_HOW_MANY = (
    "people|persons|respondents|participants|households|customers|users|shoppers|responses|answers"
    "|cases|obs|observations|rows|offers"
)
_PLAIN_COUNT = (
    f"n|freq|frequency|tally|cnt|counts|anzahl|((number|num|no|n|count)(of)?)?({_HOW_MANY})"
)
_WEIGHT = "weights?|wts?|wgts?|wght|gewicht|poids|peso"
_OF_A_SURVEY = (
    "survey|sample|sampling|design|final|person|respondent|case|rak(e|ed|ing)|poststrat.*|p"
)
_COST = "costs?|cogs|costofgoods(sold)?|costprice|kosten|coût|costo|coste"
_OF_TRAFFIC = "^ads?|advert|market|media|campaign|click|acqui|traffic|visit|impression|living|fixed"
_A_UNIT = "unit|item|product|variable|marginal|sale|order|stück"
_PERIODS = (
    "date|datetime|timestamp|day|weekday|dow|week|weekend|wk|month|quarter|year|hour|period|wave"
    "|phase|season|datum|woche|monat|jour|semaine|mois|fecha|semana"
)
_SPANS = "since|until|to|ago|per|age|birth|delivery|shipping|trial"
_PRODUCT = "(product|sku|item|article|artikel|produkt|produit|producto|asin|listing)"
_PRODUCTS = f"{_PRODUCT}(id|no|nr|number|name|code|title)?"
_LABEL = (
    ".*(price|bid|discount).*|(test|ab|exp.*)?(variant|variation|arm|treatment|condition)(id|name)?"
)
_ARMS = (
    "|true|false|yes|no|(control|test|treatment|variant|arm|baseline|low|mid|medium|high|old|new)"
    r"(\W.*|\d+|er)?"
)
_GROUPS = (
    "(region|country|state|city|market|store|shop|site|channel|campaign|cohort|batch|segment)"
    "(id|no|number|name|code)?"
)
_RESULTS = f"{_FOLLOW_UP}|.*(rate|revenue|profit|amount|paid|conv|cvr|refund|return|total).*"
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
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|ember|ober)?"
_WEEKDAY = "(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?"
_DIGITS = r"(?:[\d\W]|st|nd|rd|th)*"
_DATES = (
    r"\d{1,4}([./-]) ?\d\d?\1 ?\d{1,4}([t, ]+\d\d?( pm)?)?",  # perhaps with its hour
    r"20\d\d([-/][01]\d|[01]\d[0-3]\d|[- ]?[wq]\d\d?)|\d\d?/20\d\d",
    r"(q|week ?|day ?)\d+([- /]\d+)?",
    f"{_DIGITS}(({_WEEKDAY}|{_MONTH}){_DIGITS}){{1,2}}",
)
_DATE = re.compile("|".join(_DATES))


def likely_role(header: str) -> str:
    """What a header suggests that its column holds: id, count, weight or cost; or else nothing."""
    name, words = _key(header), _words(header)
    if re.fullmatch(_PERSON, name):
        return "id"
    if re.fullmatch(_PLAIN_COUNT, name):
        return "count"
    physical = words & {"kg", "g", "lb", "lbs", "oz", "grams", "shipping", "item", "product"}
    if not physical and re.fullmatch(rf".*({_WEIGHT})(\d*|final)|weight.*", name):
        return "weight"
    return "cost" if re.search(_COST, name) and not re.search(_OF_TRAFFIC, name) else ""


def is_plainly(role: str, header: str) -> bool:
    """Whether a header can only mean a survey's weight, or the cost of one unit."""
    if role == "weight":
        return bool(re.fullmatch(f"({_OF_A_SURVEY})({_WEIGHT})", _key(header)))
    unit_cost = f"({_A_UNIT})({_COST})|({_COST})(per)?({_A_UNIT})|costprice"
    return bool(re.fullmatch(f"({unit_cost})({_CODES})?", _key(header)))


def is_bare(header: str) -> bool:
    """Whether a header says "weight" or "cost", and nothing of what kind."""
    return bool(re.fullmatch(f"({_WEIGHT}|{_COST})({_CODES})?", _key(header)))


def is_period(header: str, values: Collection[str]) -> bool:
    """Whether a column holds a date or a period, by its header or by its values."""
    words = _words(header)
    if any(re.fullmatch(_SPANS, word) for word in words):  # such as days since the last order
        return False
    if any(re.fullmatch(rf"({_PERIODS})(id|no|num|number|name|of.*)?", word) for word in words):
        return True
    dates = [value for value in values if not is_unanswered(value)]
    return bool(dates) and all(map(_DATE.fullmatch, dates))


def names_products(header: str) -> bool:
    """Whether a header says that its values are different things for sale."""
    return bool(re.fullmatch(_PRODUCTS, _key(header)))


def labels_prices(header: str, values: Collection[str] = ()) -> bool:
    """Whether a column follows from the price, as the name of a test's arm or a price band does."""
    named = bool(values) and all(re.fullmatch(_ARMS, value) for value in values)
    return named or bool(re.fullmatch(_LABEL, _key(header)))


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
    """Whether a header names a currency, as "Price (USD)" does."""
    return any(re.fullmatch(_CODES, word) for word in re.split(r"[\W_]", fold(header)))


def groups_buyers(header: str, values: Collection[str], side_by_side: float, tally: bool) -> bool:
    """Whether a column may sort buyers into groups, and is no result or label of its row.

    `side_by_side` is the share of the offers whose value has several prices. Equal numbers may
    meet at two prices by chance, so they must mostly do so, and not be a `tally` of their row.
    """
    name = _key(header)
    if re.fullmatch(_GROUPS, name) or names_products(header) or is_period(header, values):
        return True
    if any(_has_words(value) for value in values):
        return side_by_side > 0 and not re.fullmatch(_FOLLOW_UP, name)
    return side_by_side > 1 / 2 and not tally and not names_a_result(header)


def names_a_result(header: str) -> bool:
    """Whether a header says that its numbers follow from the sales, as revenue does."""
    return bool(re.fullmatch(_RESULTS, _key(header)))


def names_a_tally(header: str) -> bool:
    """Whether a header says that its numbers count something, or are weights or costs."""
    named = re.fullmatch(f"{_COUNTS}|{_TOTALS}", _key(header))
    return bool(named) or likely_role(header) in ("count", "weight", "cost")


def may_count_rows(header: str, *, whole: bool) -> bool:
    """Whether a column may say how often each row happened. It may hold only `whole` numbers."""
    named = re.fullmatch(f"{_COUNTS}|{_WEIGHT}", _key(header))
    return likely_role(header) == "count" or (whole and bool(named))


def unread_warning(header: str, *, prices: bool, whole: bool, summed: bool) -> str:
    """The end of a warning about a column that was not read, or "" if it looks harmless.

    `whole` says that it holds only whole numbers, and `summed` that no row of the log repeats.
    """
    name = _key(header)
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
    if whole and summed:
        return "was not read. If it says how often each row happened, name it with --count-column."
    if not prices and likely_role(header) == "weight":
        return "was not read: every answer counts alike, whatever its weight."
    return ""


def _has_words(value: str) -> bool:
    """Whether a value has letters, other than a currency's code or a word for a blank."""
    return any(map(str.isalpha, re.sub(rf"\b({_CODES})\b", "", value))) and not is_unanswered(value)


def _words(header: str) -> set[str]:
    """The words of a header, in any of the styles order_date, Order Date and orderDate."""
    return set(re.split(r"[\W_]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", header))))


def _key(header: str) -> str:
    """A header's letters and digits, without a unit as in "Price ($)"."""
    return re.sub(r"[(\[].*[)\]]$|[\W_]", "", fold(label(header)))
