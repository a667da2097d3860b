"""Stochastic partial monitoring, in the order of the TSPM paper (Tsuchiya et al. 2020).

games       losses, feedback, and the geometry that makes a game easy or hard (section 2)
logs        from a file of observations to a game and its counts
posteriors  priors, and the posterior over the simplex (section 3)
samplers    its Gaussian proposal and accept-reject sampler (section 3), and faster exact ones
targets     a posterior as the checking core sees it
bandit      Thompson sampling and other policies, and their regret (sections 4 and 5)
pricing     demand, revenue and willingness to pay
commands    sample, simulate, experiment, audit and analyze, whose words are in reports
"""
