"""What all scenarios have in common."""

from dataclasses import dataclass, field
from functools import partial

from bench.stage import Stage


@dataclass
class Scenario:
    """A kind of work. A subclass defines turn(stage, contender), or else round() or prepare()."""

    title: str
    contenders: list
    # For work that is too long to repeat as often as the rest.
    most_turns: int | None = field(default=None, kw_only=True)

    def turns(self, rig):
        return min(rig.options.turns, self.most_turns or rig.options.turns)

    def prepare(self, rig, chosen):
        """Runs before the JVMs are warmed up. Returns a function that does what round() does."""
        return partial(self.round, rig, chosen)

    def round(self, rig, chosen):
        """Yields (contender, figures) for a turn of each chosen contender."""
        for contender in chosen:
            with Stage(rig, contender.layout) as stage:
                yield contender, self.turn(stage, contender)
