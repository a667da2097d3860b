"""The words and tables of the reports on decisions, models and games."""

from pmbayes.errors import listing
from pmbayes.report.layout import Data, Document, Section, Table, about, number, with_error


def sample(data: Data) -> Document:
    """The posterior's summary; for a pricing game, the demand curve and what to offer next."""
    method = f" ({data['method']})" if data["method"] else ""
    drawn = f"{data['draws']:,} draws from {data['sampler']}{method}"
    if "demand" in data:
        return _pricing(data, drawn)
    band = data["interval"]
    outcomes = Table(
        ["outcome", "mean", "sd", "95% interval"],
        [
            [name, number(data["mean"][j]), number(data["sd"][j], ".2g"), _span(band, j, ".3g")]
            for j, name in enumerate(data["outcomes"])
        ],
    )
    actions = Table(
        ["action", "expected loss", "chance best", "next batch"],
        [
            [
                name,
                number(data["expected_loss"][i]),
                f"{data['prob_best'][i]:.1%}",
                f"{data['next_batch'][i]:,}",
            ]
            for i, name in enumerate(data["actions"])
        ],
    )
    sections = [
        Section("Outcomes", "Posterior means with central 95% intervals.", "outcomes", outcomes),
        Section("Actions", "The batch is split as Thompson sampling would.", "best", actions),
    ]
    return Document(
        f"Posterior: {data['game']}",
        about(data, drawn),
        [_best(data, "action")],
        (),
        outcomes,
        sections,
    )


def _best(data: Data, kind: str) -> str:
    chance = data["prob_best"][data["actions"].index(data["best_action"])]
    return f"Best {kind} on average: {data['best_action']} ({chance:.1%} chance of being the best)."


def _span(band: Data, index: int, form: str) -> str:
    return f"{number(band['low'][index], form)} to {number(band['high'][index], form)}"


def _pricing(data: Data, drawn: str) -> Document:
    demand, revenue = data["demand"], data["revenue"]
    gain = "profit" if data["unit_cost"] else "revenue"
    table = Table(
        ["price", "sold", "demand", "95% band", gain, "best", "next"],
        [
            [
                price,
                f"{data['sales'][i]:,}/{data['offers'][i]:,}",
                f"{demand['mean'][i]:.3f}",
                _span(demand, i, ".3f"),
                number(revenue["mean"][i], ".4g"),
                f"{data['prob_best'][i]:.1%}",
                f"{data['next_batch'][i]:,}",
            ]
            for i, price in enumerate(data["actions"])
        ],
    )
    best = data["actions"].index(data["best_action"])
    cost = f", after a unit cost of {data['unit_cost']:g}" if data["unit_cost"] else ""
    lead = [
        _best(data, "price"),
        f"It earns {number(revenue['mean'][best], '.4g')} an offer{cost} (95%: "
        f"{_span(revenue, best, '.3g')}).",
        f"The prior is {data['prior']}. Over all {len(data['actions'])} prices it weighs as much "
        f"as {data['prior_weight']:,.0f} offers.",
    ]
    sections = [
        Section(
            "Demand",
            "The chance of a sale at each price, with its 95% band. Points are the shares that "
            "sold. The model assumes only that demand never rises with the price, and that the "
            "price offered did not depend on the buyer.",
            "demand",
        ),
        Section(f"Expected {gain} an offer", "With its 95% band.", "revenue"),
        Section("Each price's chance of being best", "", "best"),
        Section(
            "Price by price",
            f'"next" splits the next {sum(data["next_batch"]):,} offers in proportion to each '
            "price's chance of being best, as Thompson sampling would.",
            table=table,
        ),
    ]
    title = "Demand and the best price" + ("" if data["game"] == "pricing" else f": {data['game']}")
    return Document(title, f"{data['observations']:,} offers · {drawn}", lead, (), table, sections)


def simulate(data: Data) -> Document:
    """Final regret, then its growth."""
    table = Table(
        ["policy", "regret", "rejections a round", "outside the simplex", "warm-up"],
        [
            [
                name,
                with_error(one["regret"], one["regret_se"]),
                ("≥ " if one["rejections_are_lower_bound"] else "") + number(one["rejections"]),
                number(one["rejections_outside_simplex"]),
                f"{one['warmup']:,}",
            ]
            for name, one in data["policies"].items()
        ],
    )
    truth = listing((number(p) for p in data["truth"]), 12)
    sections = [
        Section(
            "Pseudo-regret",
            f"The mean over trials with one standard error, under the truth {truth}. It includes "
            "the warm-up, which is given in plays of each action.",
            "regret",
            table,
        ),
        Section(
            "Rejections a round",
            "Of both kinds, averaged over trials and nearby rounds.",
            "rejections",
        ),
    ]
    size = f"{data['trials']:,} trials of {data['horizon']:,} rounds"
    return Document(f"Regret: {data['game']}", about(data, size), brief=table, sections=sections)


def compare(data: Data) -> Document:
    """The ranking, then what each model predicts."""
    ranked = sorted(data["models"].items(), key=lambda item: item[1]["rank"])
    table = Table(
        ["model", "best action", "elpd", "difference", "largest k-hat"],
        [
            [
                name,
                one["best_action"],
                with_error(one["elpd"], one["elpd_se"]),
                with_error(one["elpd_diff"], one["diff_se"] if one["rank"] else None),
                number(one["max_pareto_k"], ".2f"),
            ]
            for name, one in ranked
        ],
        names=2,
    )
    sections = [
        Section(
            "Ranking",
            "Expected log predictive density by PSIS leave-one-out, with standard errors; higher "
            "is better. Each difference from the best has its own, paired, standard error.",
            "ranking",
            table,
        ),
        Section(
            "Posterior predictive check",
            "How often each action showed a symbol, against each model's median and 90% interval "
            "for a replicate of the log.",
            "predictive",
        ),
    ]
    lead = [f"Ranked first: {ranked[0][0]}."]
    return Document(f"Model comparison: {data['game']}", about(data), lead, (), table, sections)


def analyze(data: Data) -> Document:
    """The class, and each action's part in the game."""
    kinds = {"pareto": "Pareto-optimal", "degenerate": "degenerate", "dominated": "dominated"}
    status = {name: kind for key, kind in kinds.items() for name in data[key]}
    for first, *others in data["duplicates"]:
        status |= {name: f"{status[name]}, as {first}" for name in others}
    header, rows = ["action", "status", "neighbours"], []
    for i, name in enumerate(data["actions"]):
        near = [
            other for pair in data["neighbors"] if name in pair for other in pair if other != name
        ]
        rows.append([name, status[name], listing(near)])
        if "gaps" in data:
            rows[-1] += [number(data["gaps"][i]), number(data["lambda_by_action"][i])]
    table = Table([*header, *(["gap", "Λ"] if "gaps" in data else [])], rows, names=3)
    observable = ", ".join(
        f"{how.replace('_', ' ')} {'yes' if data[f'{how}_observable'] else 'no'}"
        for how in ("globally", "locally", "strongly_locally")
    )
    lead = [f"The game is {data['class']}. {data['reason']}", f"Observable: {observable}."]
    if trap := data["thompson_trap"]:
        lead.append(
            f'Thompson sampling may have linear regret: "{trap[0]}" and "{trap[1]}" alone do not '
            "show their difference."
        )
    if "gaps" in data:
        lead.append(
            "Theorem 3 does not apply: the best action is tied, or cannot be told from each other "
            "one by the two alone."
            if data["lambda"] is None
            else f"Theorem 3: Λ = {number(data['lambda'])}, and the factor of log T is "
            f"{number(data['theorem_3_factor'])}."
        )
    hoods = [
        [", ".join(pair), listing(near)]
        for pair, near in zip(data["neighbors"], data["neighborhoods"], strict=True)
    ]
    sections = [
        Section("Cells", "Where on the simplex each action is optimal.", "cells"),
        Section("Actions", "", table=table),
        Section(
            "Neighbourhood sets",
            "The actions optimal on the whole border of two neighbours.",
            table=Table(["neighbours", "neighbourhood"], hoods, 2),
        ),
    ]
    return Document(f"Geometry: {data['game']}", about(data), lead, (), table, sections)
