"""NUTS on a Stan program. CmdStan is called directly, as a pilot chain takes milliseconds."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from pmbayes.backends.stan.density import as_json, positions
from pmbayes.backends.stan.program import StanProgram, read_output
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import SamplerError
from pmbayes.base.limits import cores
from pmbayes.checking.engine import PILOT_DEPTH, Chain, Engine, Settings, Start
from pmbayes.checking.target import Target
from pmbayes.io.draws.trace import Column, Trace

_DEPTH = 10  # Stan's default
_EXACT = 1 - 1e-9  # a correlation that only an exact relation reaches
_LEARNT = 300  # after this many steps of warm-up, a chain's metric can serve pilot chains


class StanEngine(Engine):
    """Stan's NUTS. A position is the program's parameters, in the target's order of columns."""

    name = "stan"

    def __init__(self, target: Target, program: StanProgram) -> None:
        self._target, self._program = target, program
        self._free = variables.free(target.variables)
        self._free_columns = variables.free_columns(target.variables)
        self._names: list[str] = []
        self._metric: tuple[str, str] | None = None  # the first that was learnt: its kind and JSON

    def log_density(self, points: Floats, *, thorough: bool = True) -> Floats:
        table = self._program.log_prob_anywhere("unconstrained", points, as_json, thorough=thorough)
        return table[:, 0]

    def positions(self, points: Floats, like: Chain) -> Floats:
        """CmdStan cannot constrain a point, but a chain shows which transforms are simple."""
        from scipy.stats import zscore

        positions = np.tile(like.position[-1], (len(points), 1))
        closest = np.full(like.position.shape[1], _EXACT)
        for transform in (np.asarray, np.exp, expit):
            with np.errstate(all="ignore"):
                known, wanted = transform(like.points), transform(points)
                correlations = np.nan_to_num(zscore(like.position).T @ zscore(known) / len(known))
            for k, partner in enumerate(np.abs(correlations).argmax(axis=1)):
                if abs(correlations[k, partner]) > closest[k]:
                    closest[k] = abs(correlations[k, partner])
                    line = np.polynomial.Polynomial.fit(known[:, partner], like.position[:, k], 1)
                    positions[:, k] = line(wanted[:, partner].clip(-1e300, 1e300))
        return positions

    def locate(self, rows: Floats, like: Floats) -> list[Floats]:
        free = np.where(np.isnan(rows), like, rows)[:, self._free_columns]
        return list(variables.with_whole_simplexes(self._free, free))

    def run(
        self, starts: Sequence[Start], settings: Settings, seed: int, *, quick: bool = False
    ) -> list[Chain]:
        def chain(chain: int, start: Start) -> tuple[Chain, str] | None:
            with TemporaryDirectory() as folder:
                args = self._method(Path(folder), settings, quick)
                args += ["random", f"seed={seed}", f"id={chain}", *self._init(Path(folder), start)]
                try:
                    return self._chain(Path(folder), args, settings, start=start)
                except SamplerError:
                    if start is None:
                        raise
                    return None

        with ThreadPoolExecutor(cores()) as pool:
            runs = [run for run in pool.map(chain, range(1, len(starts) + 1), starts) if run]
        if runs and self._metric is None and settings.tune >= _LEARNT:
            self._metric = _metric_kind(settings), runs[0][1]
        return [run[0] for run in runs]

    def _method(self, folder: Path, settings: Settings, quick: bool) -> list[str]:
        lengths = [f"num_samples={settings.draws}", f"num_warmup={settings.tune}", "save_warmup=1"]
        adapt = ["adapt", f"delta={settings.target_accept}", "save_metric=1"]
        metric = [f"metric={_metric_kind(settings)}"]
        if quick and self._metric is not None:
            # A pilot is too short to learn a metric. Without windows, only the step size adapts.
            (folder / "metric.json").write_text(self._metric[1], encoding="utf-8")
            adapt += ["init_buffer=0", "window=0", f"term_buffer={settings.tune}"]
            metric = [f"metric={self._metric[0]}", f"metric_file={folder / 'metric.json'}"]
        nuts = ["algorithm=hmc", "engine=nuts", f"max_depth={PILOT_DEPTH if quick else _DEPTH}"]
        return ["sample", *lengths, *adapt, *nuts, *metric]

    def _init(self, folder: Path, start: Start) -> list[str]:
        if not isinstance(start, np.ndarray):
            return [] if start is None else [f"init={start}"]
        values = {x.name: part.tolist() for x, part in variables.split(self._free, start)}
        (folder / "init.json").write_text(json.dumps(values), encoding="utf-8")
        return [f"init={folder / 'init.json'}"]

    def _chain(
        self, folder: Path, args: list[str], settings: Settings, start: Start
    ) -> tuple[Chain, str]:
        """Run one chain. Returns it with its metric."""
        latent = [] if start is None else [f"diagnostic_file={folder / 'latent.csv'}"]
        self._program.call(args, folder / "out.csv", *latent)
        with_warmup = read_output(folder / "out.csv")
        table = {name: column[settings.tune :] for name, column in with_warmup.items()}
        p = np.column_stack([table[name] for name in self._headers(tuple(table))])
        chain = Chain(
            p=p,
            position=p[:, self._free_columns],
            unconstrained=positions(folder / "latent.csv")[settings.tune :] if latent else None,
            log_density=table["lp__"].copy(),
            energy=table["energy__"].copy(),
            diverging=table["divergent__"] > 0,
            gradients=int(table["n_leapfrog__"].sum()),
            warmup_gradients=int(with_warmup["n_leapfrog__"][: settings.tune].sum()),
        )
        adapted = json.loads((folder / "out_metric.json").read_bytes())
        return chain, json.dumps({"inv_metric": adapted["inv_metric"]})

    def _headers(self, written: tuple[str, ...]) -> list[str]:
        """Stan's name for each of the target's columns."""
        if not self._names:
            kept = {variable.name for variable in self._target.variables}
            drawn = [name for name in written if kept & {name, Column.parse(name).variable}]
            header = Trace(self.name, np.empty((0, 0, len(drawn))), tuple(map(Column.parse, drawn)))
            self._names = [drawn[k] for k in self._target.match(header).columns]
        return self._names


def _metric_kind(settings: Settings) -> str:
    return "dense_e" if settings.low_rank else "diag_e"
