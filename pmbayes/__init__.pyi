from . import games as games, testing as testing
from .bandit.agent import Agent as Agent
from .bandit.policies.own import Policy as Policy
from .errors import (
    BudgetError as BudgetError,
    InputError as InputError,
    SamplerError as SamplerError,
)
from .games import Game as Game, LinearGame as LinearGame
from .jobs.analyze import Analysis as Analysis, analyze as analyze
from .jobs.audit import Audit as Audit, audit as audit
from .jobs.calibrate import Calibration as Calibration, calibrate as calibrate
from .jobs.compare import Comparison as Comparison, compare as compare
from .jobs.diagnose import Diagnosis as Diagnosis, diagnose as diagnose
from .jobs.equivalent import Equivalence as Equivalence, equivalent as equivalent
from .jobs.experiment import Experiment as Experiment, experiment as experiment
from .jobs.sample import Summary as Summary, sample as sample, summarize as summarize
from .jobs.simulate import Simulation as Simulation, simulate as simulate
from .jobs.suite import Suite as Suite, suite as suite
from .jobs.validate import Validation as Validation, judge as judge, validate as validate
from .judging.assessment import Assessment as Assessment
from .problems import load_problem as load_problem
from .reference.run import Reference as Reference
from .samplers.protocol import Draws as Draws
from .stats.findings import Finding as Finding
from .targets import LinearPosterior as LinearPosterior, Posterior as Posterior
from .targets.densities.functions import Density as Density
from .targets.resolve import density as density
