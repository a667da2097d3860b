"""Advice that can be followed.

Code that several commands share words its advice for the command with the most options. Advice
that names a flag stands in a sentence of its own, or after a semicolon, so that a command which
lacks the flag can leave it out. Advice to use another command says "run COMMAND ...", and stays.
"""

import re
from collections.abc import Collection

# The flags with which `validate` chooses its reference and its variables. Commands that make a
# reference by themselves have none of them.
OF_VALIDATE = ("--reference", "--var", "--sort", "--rename")
_CLAUSE_END = re.compile(r"(?<=[.;]) ")
_ANOTHER_COMMAND = re.compile(r"\b[Rr]un (validate|judge|diagnose|sample) ")


def without_flags(message: str, flags: Collection[str]) -> str:
    """`message` without the advice that names any of `flags`. Its first clause always stays."""
    if not flags:
        return message
    named = re.compile(rf"(?<![^\s(])({'|'.join(map(re.escape, flags))})(?![\w-])")
    cause, *clauses = _CLAUSE_END.split(message)
    kept = [cause]
    for clause in clauses:
        if _ANOTHER_COMMAND.search(clause) or not named.search(clause):
            kept.append(clause)
        elif kept[-1].endswith(";") and not clause.endswith(";"):  # it ended the sentence
            kept[-1] = kept[-1].removesuffix(";") + ("." if clause.endswith(".") else "")
    return " ".join(kept)
