"""The verbs that draw from a game's posterior or play it, and the files that they save."""

from functools import partial
from pathlib import Path
from typing import Any

from pmbayes.api.result import Result
from pmbayes.compat import inference_data
from pmbayes.io import files, netcdf
from pmbayes.jobs import analyze as analyzing
from pmbayes.jobs import audit as auditing
from pmbayes.jobs import calibrate as calibrating
from pmbayes.jobs import compare as comparing
from pmbayes.jobs import experiment as experimenting
from pmbayes.jobs import sample as sampling
from pmbayes.jobs import simulate as simulating
from pmbayes.reference import saved


class Summary(Result, sampling.Summary):
    """What `summarize` returns."""

    verb = "sample"

    def to_arviz(self) -> Any:
        """The draws, as `sample` returns them."""
        return inference_data(self.drawn.groups())

    def save_draws(self, path: files.PathLike) -> None:
        """Write the draws alone, as netCDF."""
        files.write({Path(path): self._attachments()["draws.nc"]})

    def _attachments(self) -> dict[str, files.Content]:
        return {"draws.nc": partial(netcdf.write, groups=self.drawn.groups())}


class Simulation(Result, simulating.Simulation):
    __doc__ = simulating.Simulation.__doc__
    verb = "simulate"

    def _attachments(self) -> dict[str, files.Content]:
        def write_table(path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                for k in range(len(self.policies)):
                    for start in range(0, self.trials, 500):  # a block at a time, for memory's sake
                        block = self.data.isel(policy=[k], trial=slice(start, start + 500))
                        table = block.to_dataframe().reset_index()
                        file.write(files.to_csv(table, header=not file.tell()))

        return {
            "trials.nc": partial(netcdf.write, groups={"/": self.data}),
            "trials.csv": write_table,
        }


class Experiment(Result, experimenting.Experiment):
    __doc__ = experimenting.Experiment.__doc__
    verb = "experiment"

    def to_frame(self) -> Any:
        """The `results` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.results)

    def _attachments(self) -> dict[str, files.Content]:
        return {"experiment.csv": files.to_csv(self.to_frame())}


class Calibration(Result, calibrating.Calibration):
    __doc__ = calibrating.Calibration.__doc__
    verb = "calibrate"

    @property
    def data(self) -> Any:
        """The ranks as an `xarray.Dataset` over sampler, design, simulation and quantity."""
        import numpy as np
        import xarray

        designs = list(
            dict.fromkeys(design for one in self.samplers.values() for design in one.designs)
        )
        none = np.full((self.simulations, len(self.quantities)), np.nan)
        ranks = [
            [one.ranks.get(design, none) for design in designs] for one in self.samplers.values()
        ]
        labels = {
            "sampler": list(self.samplers),
            "design": designs,
            "simulation": range(self.simulations),
            "quantity": self.quantities,
        }
        values = np.reshape(ranks, [len(one) for one in labels.values()])
        about = {
            "pmbayes_format_version": files.FORMAT_VERSION,
            "game": self.about.game,
            "seed": self.seed,
        }
        return xarray.Dataset({"rank": (tuple(labels), values)}, labels, about)

    def _attachments(self) -> dict[str, files.Content]:
        return {"ranks.nc": partial(netcdf.write, groups={"/": self.data})}


class Comparison(Result, comparing.Comparison):
    __doc__ = comparing.Comparison.__doc__
    verb = "compare"

    @property
    def fits(self) -> dict[str, Any]:
        """Each model's draws of p as ArviZ data, which `az.loo` and `az.compare` take."""
        return {
            name: inference_data(
                saved.groups(one.target, one.target.variables, one.p, method=one.method)
            )
            for name, one in self.fitted.items()
        }


class Audit(Result, auditing.Audit):
    __doc__ = auditing.Audit.__doc__
    verb = "audit"


class Analysis(Result, analyzing.Analysis):
    """What `analyze` returns."""

    verb = "analyze"


summarize, simulate = Summary.of(sampling.summarize), Simulation.of(simulating.simulate)
calibrate, compare = Calibration.of(calibrating.calibrate), Comparison.of(comparing.compare)
experiment = Experiment.of(experimenting.experiment)
audit, analyze = Audit.of(auditing.audit), Analysis.of(analyzing.analyze)
