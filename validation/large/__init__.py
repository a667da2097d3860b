"""`diagnose` with a model, at sizes where people use ADVI: what it finds, and what it costs."""
