"""In a clone, this makes the folder `models/` the package `pmbayes.models`.

An install puts that package beside this file, and Python prefers it.
"""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "models")]
