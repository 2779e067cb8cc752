"""The columns of the tenants' tables, and the ways to shard them by tenant.

Besides the usual columns they have the shard key, a document, a flag and an array.
Their numbers are small, so that no sum overflows or is rounded.
"""

from dataclasses import dataclass, replace

import data
from clocks import UNZONED, ZONED
from datatypes import INT4, INTEGERS, TEXT, Type, quote
from dice import Dice
from layouts import Sharding

TENANTS = range(-1, 9)
ROWS = range(1, 121)

_DOCUMENT = Type(
    "jsonb",
    lambda rank: f'{{"n": {rank % 7}, "kind": "k{rank % 3}", "in": {{"n": {rank}}}}}',
    ("null", "[]", "{}", '{"n": null}', '{"kind": "it\'s"}', '["kind"]'),
    has_min_max=False,
)
_FLAG = Type("bool", lambda rank: str(rank % 3 == 0), has_min_max=False)
_TAGS = Type("int4[]", lambda rank: f"{{{rank % 4},7}}", ("{}", "{NULL}"))


@dataclass(frozen=True)
class Tenancy:
    """Whether tenants are numbers or names."""

    named: bool

    def spell(self, number: int) -> str:
        return f"t{number}" if self.named else str(number)

    def tenant_of(self, number: str) -> str:
        """The tenant for an integer expression."""
        return f"('t' || {number})" if self.named else number

    def key_type(self, dice: Dice) -> Type:
        names = ["text", "varchar"] if self.named else [t.name for t in INTEGERS]
        return Type(
            dice.choice(names), lambda rank: self.spell(TENANTS[rank % len(TENANTS)])
        )

    def columns(self, dice: Dice) -> data.Types:
        k = Type(dice.choice(INTEGERS).name, lambda rank: str(rank % 40))
        types = {"id": INT4, "tenant": self.key_type(dice), "k": k, "z": INT4}
        types |= {"a": ZONED, "b": UNZONED, "doc": _DOCUMENT, "flag": _FLAG}
        return types | {"tags": _TAGS, "w": TEXT}

    def sharding(self, dice: Dice, shard_count: int) -> Sharding:
        """It has a place for every row."""
        strategy = dice.weighted({"HASH": 3, "RANGE": 1, "LIST": 1})
        values = [quote(self.spell(number)) for number in TENANTS]
        if strategy == "HASH":
            count = dice.randint(2, 4)
            bounds = [f"WITH (MODULUS {count}, REMAINDER {i})" for i in range(count)]
        elif strategy == "RANGE":
            edges = ["MINVALUE", values[dice.randint(1, 4)], values[dice.randint(5, 8)]]
            bounds = [f"FROM ({a}) TO ({b})" for a, b in zip(edges, edges[1:])]
        else:
            listed = dice.sample([*values, "NULL"], 7)
            bounds = [f"IN ({', '.join(listed[i::2])})" for i in range(2)]
        bounds = [f"FOR VALUES {bound}" for bound in bounds]
        bounds += ["DEFAULT"] * (strategy != "HASH")
        first = dice.randrange(shard_count)
        homes = [(first + i) % shard_count for i in range(len(bounds))]
        return Sharding(strategy, "tenant", bounds, [*homes])

    def near_miss(self, dice: Dice, model: Sharding, shard_count: int) -> Sharding:
        """One that is likely not to match `model`, in its bounds or its servers."""
        *others, last = model.homes
        return dice.choice(
            [
                replace(model, homes=[last, *others]),
                replace(model, homes=[*others, None]),
                self.sharding(dice, shard_count),
            ]
        )
