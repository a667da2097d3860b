"""Studies and benchmarks. Run each from the project's root: `python -m validation.NAME`."""
