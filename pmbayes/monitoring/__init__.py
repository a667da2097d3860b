"""Stochastic partial monitoring, in the order of Tsuchiya, Honda and Sugiyama (NeurIPS 2020).

Section 2, Appendix G    games/game.py and geometry.py: losses, feedback, cells and observability
Section 3, Appendix B    posteriors/posterior.py: the posterior F
Section 3, Algorithm 1   bandit/policies/tspm.py: TSPM, which bandit/trial.py plays
Sections 3.1 and 3.2     samplers/tspm.py: Algorithms 2 and 3, with the Gaussian proposal G
Section 4                games/linear.py and posteriors/linear.py: the linear setting
Section 4.1, Theorem 3   commands/analyze.py: the terms of the regret bound
Section 5, Appendix H    games/catalogue.py and commands/simulate.py: the experiments
Appendix D               bandit/policies/normal.py: BPM-TS

The rest goes beyond the paper. `samplers/exact` draws the same posterior faster, `targets` hands a
posterior to the checking core, `logs` reads data, `pricing` turns draws into a price, and `reports`
writes up what `commands` return.
"""
