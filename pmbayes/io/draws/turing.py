"""Turing's tables, whose statistics stand among the variables with nothing to mark them."""

from pmbayes.base.names import fold
from pmbayes.io.draws.request import Request

# What AdvancedHMC records. No model is likely to have a variable of one of these names.
_TELLING = {
    "is_accept": "is_accept__",
    "hamiltonian_energy": "energy__",
    "hamiltonian_energy_error": "energy_error__",
    "max_hamiltonian_energy_error": "max_energy_error__",
    "nom_step_size": "nom_step_size__",
    "numerical_error": "divergent__",
    "tree_depth": "treedepth__",
}
_DENSITIES = ("lp", "logjoint", "logprior", "loglikelihood", "logevidence", "log_density")
_STATISTICS = _TELLING | {
    name: f"{name}__" for name in (*_DENSITIES, "n_steps", "acceptance_rate", "step_size")
}
_JOINT = ("lp", "logjoint", "log_density")  # the whole log density, in one version or another


def statistics(header: list[str], request: Request) -> dict[str, str]:
    """Each of Turing's statistics with a name in Stan's style; none if Turing is not the writer."""
    names = [name for name in header if name in _STATISTICS and fold(name) not in request.expected]
    laid_out = header[:2] == ["iteration", "chain"] and not set(names).isdisjoint(_DENSITIES)
    if laid_out or len(_TELLING.keys() & names) > ("iteration" not in header):
        joint = [name for name in _JOINT if name in names][:1]
        return {name: _STATISTICS[name] for name in names} | dict.fromkeys(joint, "lp__")
    return {}
