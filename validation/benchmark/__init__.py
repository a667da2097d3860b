"""The tables of docs/benchmarks.md: speed and memory, each beside a baseline. Run it alone."""
