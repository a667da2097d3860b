"""NUTS on a Stan program. CmdStan is called directly, as a pilot chain takes milliseconds."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pmbayes.backends.stan.density import StanUnconstrained
from pmbayes.backends.stan.program import StanProgram, read_output
from pmbayes.base import variables
from pmbayes.base.arrays import Floats
from pmbayes.base.errors import SamplerError
from pmbayes.base.limits import cores
from pmbayes.checking.engine import PILOT_DEPTH, Chain, Engine, Settings, Start
from pmbayes.checking.target import Target
from pmbayes.io.draws.trace import Column, Trace

_DEPTH = 10  # Stan's default
_LEARNT = 300  # after this many steps of warm-up, a chain's metric can serve pilot chains


class StanEngine(Engine):
    """Stan's NUTS. A position is the program's parameters, in the target's order of columns."""

    name = "stan"

    def __init__(self, target: Target, program: StanProgram) -> None:
        self._target, self._program = target, program
        self._free = variables.free(target.variables)
        self._free_columns = variables.free_columns(target.variables)
        self._form = StanUnconstrained(program, program.parameters)
        self._names: list[str] = []
        self._metric: tuple[str, str] | None = None  # the first that was learnt: its kind and JSON

    def log_density(self, points: Floats) -> Floats:
        return self._form.log_density(points)

    def positions(self, points: Floats) -> Floats:
        return self._form.constrain(points)

    def locate(self, rows: Floats, like: Floats) -> list[Floats]:
        free = np.where(np.isnan(rows), like, rows)[:, self._free_columns]
        return list(variables.without_rounding(self._free, free))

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
        self._program.write_init(start, folder / "init.json")
        return [f"init={folder / 'init.json'}"]

    def _chain(
        self, folder: Path, args: list[str], settings: Settings, start: Start
    ) -> tuple[Chain, str]:
        """Run one chain. Returns it with its metric."""
        self._program.call(args, folder / "out.csv")
        with_warmup = read_output(folder / "out.csv")
        table = {name: column[settings.tune :] for name, column in with_warmup.items()}
        p = np.column_stack([table[name] for name in self._headers(tuple(table))])
        position = p[:, self._free_columns]
        chain = Chain(
            p=p,
            position=position,
            unconstrained=None if start is None else self._form.unconstrain(position),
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
