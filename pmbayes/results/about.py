"""What a result is about."""

from dataclasses import dataclass

from pmbayes.base.records import Omitted, Record


@dataclass(frozen=True)
class About(Record):
    """The first keys of every result's JSON. `game` holds the name of a model too."""

    game: str
    source: str = ""
    actions: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    prior: Omitted[str | None] = None
    observations: Omitted[int | None] = None

    def line(self, *more: str) -> str:
        """The line under a report's title."""
        parts = []
        if self.actions:
            parts.append(f"{len(self.actions)} actions, {len(self.outcomes)} outcomes")
        parts += self._data()
        if self.prior is not None:
            parts.append(f"prior {self.prior}")
        return " · ".join([*parts, *more])

    def _data(self) -> list[str]:
        return [] if self.observations is None else [f"{self.observations:,} observations"]
