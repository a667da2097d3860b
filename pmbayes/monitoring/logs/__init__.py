"""From the rows of a log to a game and its counts. Nothing here knows a prior or a posterior."""
