"""What all scenarios have in common."""

from dataclasses import dataclass
from functools import partial

from bench.rig import Stage


@dataclass
class Scenario:
    """A kind of work. A subclass defines turn(stage, contender), or else round() or prepare()."""

    title: str
    contenders: list

    def prepare(self, rig, chosen):
        """Runs before the JVMs are warmed up. Returns a function that does what round() does."""
        return partial(self.round, rig, chosen)

    def round(self, rig, chosen):
        """Yields (contender, figures) for a turn of each chosen contender."""
        for contender in chosen:
            with Stage(rig) as stage:
                yield contender, self.turn(stage, contender)
