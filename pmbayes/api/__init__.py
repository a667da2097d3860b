"""The released verbs: each job's result, with its JSON, its report and its files."""
