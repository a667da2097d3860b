from . import games as games, testing as testing
from .backends.functions.density import Density as Density
from .base.errors import (
    BudgetError as BudgetError,
    InputError as InputError,
    SamplerError as SamplerError,
)
from .checking.estimating.table import Estimate as Estimate
from .checking.judging.assessment import Assessment as Assessment
from .checking.reference.run import Reference as Reference
from .checking.sampler import Draws as Draws
from .monitoring.bandit.agent import Agent as Agent
from .monitoring.bandit.policies.user import Policy as Policy
from .monitoring.commands.analyze import Analysis as Analysis, analyze as analyze
from .monitoring.commands.audit import Audit as Audit, audit as audit
from .monitoring.commands.experiment import Experiment as Experiment, experiment as experiment
from .monitoring.commands.sample import Summary as Summary, sample as sample, summarize as summarize
from .monitoring.commands.simulate import Simulation as Simulation, simulate as simulate
from .monitoring.games import Game as Game, LinearGame as LinearGame
from .monitoring.posteriors import LinearPosterior as LinearPosterior, Posterior as Posterior
from .monitoring.problems import load_problem as load_problem
from .stats.findings import Finding as Finding
from .workflows.calibrate import Calibration as Calibration, calibrate as calibrate
from .workflows.compare import Comparison as Comparison, compare as compare
from .workflows.diagnose import Diagnosis as Diagnosis, diagnose as diagnose
from .workflows.equivalent import Equivalence as Equivalence, equivalent as equivalent
from .workflows.resolve import density as density
from .workflows.suite.run import Suite as Suite, suite as suite
from .workflows.validate import judge as judge, validate as validate
from .workflows.validation import Validation as Validation
