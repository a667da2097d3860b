"""The report on samplers' errors along one bandit run."""

import numpy as np
from matplotlib.figure import Figure

from pmbayes.monitoring.commands.audit import Audit
from pmbayes.report import style
from pmbayes.report.layout import Document, Section, Table, beside

_DISTANCES = (("Wasserstein", "wasserstein", ".3f"), ("total variation", "total_variation", ".4f"))


def document(result: Audit) -> Document:
    """Error against round, then every verdict."""
    checked = [row for along in result.samplers.values() for row in along]
    columns = {
        "sampler": [name for name in result.samplers for _ in result.rounds],
        "round": [f"{until:,}" for _ in result.samplers for until in result.rounds],
        "verdict": [row["verdict"] for row in checked],
    }
    distances = {
        title: [beside(row[key], row[f"{key}_if_correct"], form) for row in checked]
        for title, key, form in _DISTANCES
    }
    brief = Table.of(columns | distances, names=3)
    reasons = Table.of(columns | {"reason": [row["reason"] for row in checked]}, names=4)
    caption = (
        "Each point is a validation against a fresh PyMC reference. A filled point differs; a "
        "hollow one does not, and shows the Monte Carlo noise. In brackets is what a correct "
        "sampler would give."
    )
    sections = [
        Section("Error against round", caption, "audit", brief),
        Section("Reasons", "", table=reasons),
    ]
    return Document(
        f"Audit: {result.about.game}",
        result.about.line(f"one run of {result.policy}"),
        brief=brief,
        sections=sections,
    )


def figures(result: Audit) -> dict[str, Figure]:
    """Two measures of error against the round."""
    measures = {
        "wasserstein": "Wasserstein distance, in sd",
        "total_variation": "total variation of actions",
    }
    figure, panels = style.grid(2, 2, 2.8)
    handles, rounds = {}, np.array(result.rounds)
    for axes, (key, title) in zip(panels, measures.items(), strict=True):
        for name, tone in style.colours(result.samplers).items():
            along = result.samplers[name]
            values = np.array([row.get(key) for row in along], dtype=float)
            differs = np.array([row["verdict"] == "differs" for row in along])
            (handles[name],) = axes.plot(rounds, values, "o-", color=tone, markerfacecolor="white")
            axes.plot(rounds[differs], values[differs], "o", color=tone)
        style.log_axis(axes, "x")
        axes.set(xlabel="round", ylabel=title, ylim=0)
    style.legend(figure, handles)
    return {"audit": figure}
