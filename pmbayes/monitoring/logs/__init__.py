"""From the rows of a log to a game and its counts. Nothing here knows a prior or a posterior.

`log` reads any game's log, once `layouts` has recognised its header. A price log goes further:

1. `offers` parses each row, and `rows` merges the rows that are equal.
2. `roles` finds columns of counts, people, weights and costs, helped by `hints` and `people`.
3. `resolve` finds products and confounders, by the tests in `mix` and `earnings`.
4. A `Reading`, which is one choice of the columns to use, gives counts (see also `strata`).
5. `intervals` turns those counts into a pricing game.
"""
