"""The words and tables of the reports that give verdicts."""

from collections.abc import Callable, Iterable

from pmbayes.report.layout import (
    NOTHING,
    Card,
    Data,
    Document,
    Section,
    Table,
    about,
    number,
    with_error,
)

_ENGINES = {"pymc": "PyMC", "stan": "Stan"}


def validate(data: Data) -> Document:
    """Verdicts first, then the evidence."""
    reference, samplers = data["reference"], data["samplers"]
    cards = [Card(name, one["verdict"], _lines(one)) for name, one in samplers.items()]
    health = (
        f"{_ENGINES[reference['engine']]} with NUTS, {reference['settings']['chains']} chains of "
        f"{reference['settings']['draws']:,} draws. R-hat at most "
        f"{_over(max, reference, 'rhat', '.3f')}, "
        f"bulk ESS at least {_over(min, reference, 'ess_bulk')}, tail ESS at least "
        f"{_over(min, reference, 'ess_tail')}, {reference['divergences']:,} divergences, "
        f"E-FMI {number(reference['efmi'], '.2f')}."
    )
    if not reference["healthy"]:
        health += f" No verdict can rest on it: {'; '.join(reference['problems'])}."
    cards.append(Card("reference", "healthy" if reference["healthy"] else "unhealthy", [health]))
    everyone = [("reference", reference), *samplers.items()]
    brief = Table(
        ["sampler", "verdict", "Wasserstein", "acceptance", "ESS/s"],
        [
            [
                name,
                one["verdict"],
                number(one.get("wasserstein"), ".3f"),
                number(one.get("acceptance")),
                number(one.get("ess_per_second")),
            ]
            for name, one in samplers.items()
        ],
        names=2,
    )
    sections = [
        Section(
            "Marginals",
            "The reference is filled, and each sampler is a line. The log-likelihood shows "
            "ignored data and wrong correlations that the marginals hide.",
            "marginals",
        ),
        Section(
            "ECDF differences",
            "Each sampler's ECDF less the reference's, with both thinned to their ESS. A correct "
            "sampler stays inside its band, in all panels at once, about 95% of the time. The "
            "verdict's own tests are stricter about false alarms, and use every draw.",
            "ecdf",
        ),
        Section("Joint draws", "Up to 1,200 draws of each, over the reference's in grey.", "pairs"),
        Section(
            "Each action's chance of being best",
            "These are the chances with which Thompson sampling would play the actions.",
            "best",
        ),
        Section(
            "How wrong, and what it costs",
            "Wasserstein: the largest distance among the marginals, in posterior sd. Total "
            "variation: between the chances of playing each action. Both are estimates, so a "
            "correct sampler's are small but not zero. Extra loss: of one round played on the "
            "sampler; too little exploration makes it negative. Pareto k-hat under 0.7 means "
            "that importance weights could correct the sampler.",
            table=_table(
                samplers.items(),
                {
                    "Wasserstein": lambda one: number(one.get("wasserstein"), ".3f"),
                    "total variation": lambda one: number(one.get("total_variation"), ".4f"),
                    "extra loss": lambda one: number(one.get("extra_loss"), ".2g"),
                    "Pareto k-hat": lambda one: number(one.get("pareto_k"), ".2f"),
                    "importance ESS": lambda one: number(one.get("importance_ess"), ",.0f"),
                },
            ),
        ),
        Section(
            "Speed and convergence",
            "Effective draws a second use the least bulk ESS and leave out compiling. The "
            "reference's time includes tuning and is on all cores; each sampler's is on one. "
            "A rejected proposal either fell outside the simplex or failed the ratio test.",
            table=_table(
                everyone,
                {
                    "method": lambda one: (
                        one.get("method") or ("NUTS" if "engine" in one else NOTHING)
                    ),
                    "acceptance": lambda one: number(one.get("acceptance")),
                    "outside": lambda one: number(
                        (one.get("rejections") or {}).get("outside_simplex"), ","
                    ),
                    "failed ratio": lambda one: number(
                        (one.get("rejections") or {}).get("ratio_test"), ","
                    ),
                    "R-hat": lambda one: _over(max, one, "rhat", ".3f"),
                    "bulk ESS": lambda one: _over(min, one, "ess_bulk"),
                    "tail ESS": lambda one: _over(min, one, "ess_tail"),
                    "ESS/s": lambda one: number(one.get("ess_per_second")),
                },
                names=2,
            ),
        ),
        Section(
            "Posterior means",
            "Each with its Monte Carlo standard error.",
            table=_means(data, everyone),
        ),
        Section(
            "The reference's chains",
            "Thinned traces, and each chain's share of the ranks. Chains that agree give level "
            "lines at 1.",
            "chains",
        ),
    ]
    if findings := [
        [
            name,
            finding["text"],
            number(finding["p_value"], ".0e") if finding["p_value"] else "< 1e-300",
        ]
        for name, one in samplers.items()
        for finding in one.get("findings", [])[:6]
    ]:
        caption = "Up to six for each sampler; report.json has all. The p-values are unadjusted."
        table = Table(["sampler", "finding", "p-value"], findings, names=2)
        sections.insert(5, Section("Findings", caption, table=table))
    return Document(f"Sampler validation: {data['game']}", about(data), (), cards, brief, sections)


def _lines(one: Data) -> list[str]:
    lines = [one["reason"]]
    if one["verdict"] == "differs" and one["approximation"]:
        lines.append("It is an approximation, so this is a finding and not a failure.")
    if (own := one.get("own_density_verdict")) and one["own_density_reason"] != one["reason"]:
        detail = "" if own == "match" else f" {one['own_density_reason']}"
        lines.append(f"Against its own density: {own}.{detail}")
    if cost := one.get("regret"):
        lines.append(
            f"Its regret is not known: {cost['error']}"
            if "error" in cost
            else f"Cost in regret over {cost['horizon']:,} rounds: {number(cost['regret'])} "
            f"against {number(cost['exact_regret'])} on exact draws, a difference of "
            f"{with_error(cost['excess'], cost['excess_se'], '+,.1f')} ({cost['trials']:,} trials "
            f"from no data, warm-up {cost['warmup']}, the posterior mean as the truth)."
        )
    return lines


def _over(pick: Callable[..., float], one: Data, key: str, form: str = ",.0f") -> str:
    values = one.get(key) or [None]
    return NOTHING if None in values else number(pick(values), form)


def _table(
    entries: Iterable[tuple[str, Data]], columns: dict[str, Callable[[Data], str]], names: int = 1
) -> Table:
    rows = [[name, *(cell(one) for cell in columns.values())] for name, one in entries]
    return Table(["sampler", *columns], rows, names)


def _means(data: Data, everyone: list[tuple[str, Data]]) -> Table:
    drawn = [(name, one) for name, one in everyone if "mean" in one]
    rows = [
        [
            outcome,
            number(data["reference"]["sd"][j], ".2g"),
            *(
                f"{number(one['mean'][j], '.4g')} ± {number(one['mcse'][j], '.1g')}"
                for _, one in drawn
            ),
        ]
        for j, outcome in enumerate(data["outcomes"])
    ]
    return Table(["outcome", "posterior sd", *(name for name, _ in drawn)], rows)


def calibrate(data: Data) -> Document:
    """Verdicts, then each sampler's rank ECDFs."""
    samplers = data["samplers"]
    caption = (
        "The ECDF of each quantity's ranks, less the uniform one, with an approximate 95% band "
        "for all lines at once. In the first three designs the truth is ranked among the "
        "sampler's draws; in the last, the draw that the bandit loop played is ranked among "
        "exact draws."
    )
    return Document(
        f"Calibration: {data['game']}",
        about(data, f"{data['simulations']:,} simulations"),
        cards=[Card(name, one["verdict"], [one["reason"]]) for name, one in samplers.items()],
        brief=Table(
            ["sampler", "verdict"], [[name, one["verdict"]] for name, one in samplers.items()], 2
        ),
        sections=[
            Section(f"Ranks: {name}", caption, f"ranks {name}")
            for name, one in samplers.items()
            if one["designs"]
        ],
    )


def audit(data: Data) -> Document:
    """Error against round, then every verdict."""
    found = [
        (name, f"{until:,}", one)
        for name, along in data["samplers"].items()
        for until, one in zip(data["rounds"], along, strict=True)
    ]
    brief = Table(
        ["sampler", "round", "verdict", "Wasserstein", "total variation"],
        [
            [
                name,
                until,
                one["verdict"],
                number(one["wasserstein"], ".3f"),
                number(one["total_variation"], ".4f"),
            ]
            for name, until, one in found
        ],
        names=3,
    )
    reasons = Table(
        ["sampler", "round", "verdict", "reason"],
        [[name, until, one["verdict"], one["reason"]] for name, until, one in found],
        names=4,
    )
    caption = (
        "Each point is a validation against a fresh PyMC reference. A filled point differs; a "
        "hollow one does not, and shows the Monte Carlo noise."
    )
    sections = [
        Section("Error against round", caption, "audit", brief),
        Section("Reasons", "", table=reasons),
    ]
    return Document(
        f"Audit: {data['game']}",
        about(data, f"one run of {data['policy']}"),
        brief=brief,
        sections=sections,
    )
