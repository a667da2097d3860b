"""Each verb's document, by name."""

from collections.abc import Callable

from pmbayes.report import decision_text, validation_text
from pmbayes.report.layout import Data, Document

DOCUMENTS: dict[str, Callable[[Data], Document]] = {
    "analyze": decision_text.analyze,
    "audit": validation_text.audit,
    "calibrate": validation_text.calibrate,
    "compare": decision_text.compare,
    "sample": decision_text.sample,
    "simulate": decision_text.simulate,
    "validate": validation_text.validate,
}
