"""What a column of a log that was not read may hold, by its header."""

import re

from pmbayes.pricing.logs.layouts import key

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


def is_person(header: str) -> bool:
    """Whether it names who answered."""
    return bool(re.fullmatch(_PERSON, key(header)))


def kind(header: str, prices: bool, whole: bool, summed: bool) -> str:
    """The end of a warning, or "". It may hold `whole` numbers, in a log that looks `summed`."""
    name = key(header)
    if is_person(header):
        return ""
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
