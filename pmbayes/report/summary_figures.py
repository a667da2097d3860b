"""The figures of a posterior's summary, and of a demand curve."""

import numpy as np
from matplotlib.figure import Figure

from pmbayes.report import style
from pmbayes.report.layout import Data


def draw(data: Data) -> dict[str, Figure]:
    """All of them, by name."""
    tones = style.colours(["posterior"])
    tone = tones["posterior"]
    figures = {"best": style.chance_bars(data["actions"], {"posterior": data["prob_best"]}, tones)}
    if "demand" not in data:
        figures["outcomes"], (axes,) = style.grid(1, 1, 2.6)
        at = range(len(data["mean"]))
        axes.vlines(at, data["interval"]["low"], data["interval"]["high"], color=tone)
        axes.plot(at, data["mean"], "o", color=tone, markersize=4)
        style.name_ticks(axes, data["outcomes"])
        axes.set(xlabel="outcome", ylabel="p")
        return figures

    figures["best"].axes[0].set_xlabel("price")
    prices, offers = np.array(data["demand"]["price"]), np.array(data["offers"])
    gain = "profit" if data["unit_cost"] else "revenue"
    for key, title in (("demand", "chance of a sale"), ("revenue", f"{gain} an offer")):
        figures[key], (axes,) = style.grid(1, 1, 2.8)
        band = data[key]
        axes.fill_between(prices, band["low"], band["high"], color=tone, alpha=0.2, linewidth=0)
        axes.plot(
            prices, band["mean"], "o-" if len(prices) <= 30 else "-", color=tone, markersize=4
        )
        axes.axvline(
            prices[data["actions"].index(data["best_action"])],
            color=style.GREY,
            linestyle="--",
            zorder=0,
        )
        axes.set(xlabel="price (the dashed line is the best on average)", ylabel=title)
    demand = figures["demand"].axes[0]
    tried = offers > 0
    demand.plot(
        prices[tried],
        np.array(data["sales"])[tried] / offers[tried],
        "x",
        color="#1c2128",
        markersize=4,
    )
    demand.set_ylim(-0.03, 1.03)
    return figures
