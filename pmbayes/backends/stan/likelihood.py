"""What a Stan program's source shows of its `log_lik`: which data it scores, and which it omits."""

import re
from dataclasses import dataclass

LOG_LIK = "log_lik"  # the name that loo and ArviZ look for
_BLOCK = re.compile(
    r"\b(functions|(?:transformed\s+)?(?:data|parameters)|model|generated\s+quantities)\s*\{"
)
_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_DECLARED_PRIOR = re.compile(r"(?m)^.*;[ \t]*//\s*prior\b.*$")
_DECLARED_KIND = re.compile(rf"(?m)\b{LOG_LIK}\b[^;]*;[ \t]*//\s*(density|mass) of (\w+)")
_NAME = re.compile(r"\b[A-Za-z]\w*")
_CALL = re.compile(r"_(lu?pdf|lu?pmf|lc?cdf)\s*\(([^|;]*)\|")
_ASSIGNED = r"\b{}\b\s*(?:\[[^=;]*\])?\s*([-+]?)=(?!=)(.*)"  # for the name of a variable
_INDEX = re.compile(r"\[[^\[\]]*\]")
_TAIL = re.compile(r"_(lc?cdf|cdf)\s*\(")
_PENALTY = re.compile(r"\b(dot_self|square|f?abs|quad_form\w*)\s*\(|\^\s*2\b")
_CONTAINER = re.compile(r"\bto_(?:vector|row_vector|array_1d)\((\w+)\)")


@dataclass(frozen=True)
class Variate:
    """What stands before the bar in a term of `log_lik`.

    `scale` is empty for the variable itself, or with a Jacobian. Otherwise it is the expression,
    with `y` for the variable: "log(y)", "y/1000".
    """

    name: str
    scale: str


class Source:
    """A program's text, by block and without comments.

    Where it does not show what `log_lik` is, a comment such as `// density of y` may say so.
    """

    def __init__(self, text: str) -> None:
        self._blocks = _blocks(text)
        self._undeclared = _blocks(_DECLARED_PRIOR.sub(";", text)).get("model", "")
        self._scoring = self._text("transformed parameters", "generated quantities")
        self._declared = _DECLARED_KIND.findall(text)
        self._assignments = self._assigned_to(LOG_LIK)
        if not any(_CALL.search(value) for _, value in self._assignments):
            # As for a mixture, whose terms are gathered first and then go into log_sum_exp.
            used = sorted(set().union(*(_names(value) for _, value in self._assignments)))
            self._assignments = [("", value) for name in used for value in self._terms_of(name)]

    def _terms_of(self, name: str) -> list[str]:
        """What a variable that holds a log density is set to, in each branch. Else nothing."""
        assignments = self._assigned_to(name)
        if any(not sign and _CALL.search(value) for sign, value in assignments):
            return [value for sign, value in assignments if not sign]
        # Where the density is added, what came first is a weight and no branch of its own.
        return [value for _, value in assignments if _CALL.search(value)]

    def _assigned_to(self, name: str) -> list[tuple[str, str]]:
        """The sign before the equals sign, and the value, of each assignment to a variable."""
        pattern = re.compile(_ASSIGNED.format(name), re.DOTALL)
        assigned = filter(None, map(pattern.search, self._scoring.split(";")))
        return [(match[1], match[2].strip()) for match in assigned]

    def variates(self) -> list[Variate]:
        """The variates of `log_lik`. A cdf beside a density only corrects for truncation."""
        if self._declared:
            return list(dict.fromkeys(Variate(name, "") for _, name in self._declared))
        calls = []
        for sign, text in self._assignments:
            every = list(_CALL.finditer(text))
            densities = [call for call in every if "cdf" not in call[1]]
            calls += [(call, text) for call in (densities if densities or sign else every)]
        found = []
        for call, text in calls:
            expression = _CONTAINER.sub(r"\1", _unindexed(call[2]))
            names = re.findall(r"\b[A-Za-z]\w*\b(?!\()", expression)
            if not names:  # a literal, as in a hurdle's bernoulli_lpmf(0 | theta)
                continue
            rescales = re.search(r"[*/^(]", expression) and not self._has_jacobian(text, call)
            scale = re.sub(rf"\b{names[0]}\b", "y", expression) if rescales else ""
            found.append(Variate(names[0], scale))
        return list(dict.fromkeys(found))

    def kinds(self) -> set[str]:
        """Which of "mass" and "density" the entries of `log_lik` are. Empty if unclear."""
        if self._declared:
            return {kind for kind, _ in self._declared}
        branches = [
            branch
            for sign, text in self._assignments
            if not sign or "pdf" in text  # what is added later is mostly a correction
            for branch in (_unindexed(text).partition("?")[2].split(":") if "?" in text else [text])
            if not re.fullmatch(r"0\.?0?|rep_\w+\(.*|zeros_\w+\(.*", branch, re.DOTALL)
        ]
        if not any(map(_CALL.search, branches)):
            return set()
        named = {variate.name for variate in self.variates()} | {LOG_LIK}
        kinds = set()
        for branch in branches:
            if re.search(r"_lu?pdf\s*\(", branch):
                kinds.add("density")
            elif _CALL.search(branch) or not named & _names(branch):  # as log(theta) for a zero
                kinds.add("mass")
        return kinds

    def unscored(self) -> str:
        """The first statement of the model block that may hold observations which `log_lik` lacks.

        It gives a distribution to data that `log_lik` never sees, or adds a term of such data, or
        a tail probability where `log_lik` has none. A comment `// prior` after it clears it.
        """
        roots = self._data_sources()
        seen = {root for name in _names(self._scoring) for root in roots.get(name, ())}
        unseen = {name for name, sources in roots.items() if not sources <= seen}
        parameters = _declared(self._text("parameters", "transformed parameters"))
        for statement in self._undeclared.split(";"):
            match = re.search(
                r"\btarget\s*\+=.*|[\w()]+\s*~.*", _unindexed(statement, " "), re.DOTALL
            )
            if not match:
                continue
            text, names = match[0], _names(match[0])
            variates = [text.partition("~")[0]] if "~" in text else []
            variates += [call[2] for call in _CALL.finditer(text)]
            if variates:
                suspect = any(_names(x) & unseen and not _names(x) & parameters for x in variates)
            else:
                suspect = bool(names & unseen) and not _PENALTY.search(text)
            counted = names & set(roots) or re.search(r"\bfor\b", statement)
            tail = _TAIL.search(text) and not _TAIL.search(self._scoring + self._text("functions"))
            of_prior = any(_names(variate) & parameters for variate in variates)
            if suspect or (tail and counted and not of_prior):
                return " ".join(re.split(r"[{}]", statement)[-1].split())
        return ""

    def _text(self, *blocks: str) -> str:
        return ";".join(self._blocks.get(block, "") for block in blocks)

    def _data_sources(self) -> dict[str, set[str]]:
        """For each variable of the data and the transformed data, the data that it comes from."""
        roots = {name: {name} for name in _declared(self._text("data"))}
        for statement in self._text("transformed data").split(";"):
            if match := re.search(r"(\w+) ?[-+*/]?=(?!=)(.*)", _unbounded(statement)):
                sources = (roots.get(name, set()) for name in _names(match[2]))
                roots[match[1]] = roots.get(match[1], set()).union(*sources)
        return roots

    def _has_jacobian(self, text: str, call: re.Match[str]) -> bool:
        """Whether something is added to the term, there or in a later statement."""
        depth = 1
        for end in range(call.end(), len(text)):
            depth += (text[end] == "(") - (text[end] == ")")
            if not depth:
                break
        around = re.sub(r"\w+$", "", text[: call.start()]) + text[end + 1 :]
        later = [more for sign, more in self._assignments if sign]
        return any(re.search(r"\w", more) and not _CALL.search(more) for more in [around, *later])


def _blocks(text: str) -> dict[str, str]:
    _, *parts = _BLOCK.split(_COMMENT.sub(" ", text))
    return {
        " ".join(name.split()): body for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def _unindexed(text: str, space: str = "") -> str:
    """`text` without indices, and with `space` for each run of white space."""
    while _INDEX.search(text):
        text = _INDEX.sub("", text)
    return space.join(text.split())


def _names(text: str) -> set[str]:
    return set(_NAME.findall(text))


def _unbounded(text: str) -> str:
    """`text` without indices, sizes and declared bounds."""
    return re.sub(r"<\s*(lower|upper|offset|multiplier)\b[^>]*>", " ", _unindexed(text, " "))


def _declared(block: str) -> set[str]:
    """The names that a block declares or assigns to."""
    return set(re.findall(r"(\w+) ?[;,]", re.sub(r"=[^;]*", "", _unbounded(block))))
