"""Column types and their values.

Values are drawn by rank. Types of one family can be compared, and give equal
values for a rank, which is what makes keys of different types find each other.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Callable, Iterable

from dice import Dice

RANKS = 300

# Lower ranks may be awkward values. From this one on, values rise with their
# rank, so they can be partition bounds.
FIRST_REGULAR_RANK = 12


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Type:
    name: str
    regular: Callable[[int], str]
    awkward: tuple[str, ...] = ()
    # Other spellings of a regular value. A type that has any is never the
    # output of min(), max() or GROUP BY, where the plan would pick the spelling.
    respell: Callable[[str], list[str]] | None = None
    has_min_max: bool = True
    built_in: bool = True
    # What a shard holds in such a column, if the two sides disagree about it.
    stored: "Type | None" = None
    # Templates of expressions that bring out the disagreement.
    expressions: tuple[str, ...] = ()
    # Whether driving rows hold the stored type, whose values may not fit this one.
    too_narrow: bool = False

    def literal(self, dice: Dice, rank: int | None) -> str:
        if rank is None:
            return "NULL"
        if rank < len(self.awkward):
            return quote(self.awkward[rank])
        text = self.regular(rank)
        if self.respell:
            text = dice.choice([text, *self.respell(text)])
        return quote(text)


def word(rank: int) -> str:
    return f"v{rank:04}"


def enum_definition(name: str, ranks: Iterable[int]) -> str:
    labels = ", ".join(quote(word(rank)) for rank in ranks)
    return f"CREATE TYPE {name} AS ENUM ({labels})"


def _day(rank: int) -> str:
    return str(date(2023, 12, 1) + timedelta(days=rank))


def _quarter(rank: int) -> str:
    return str(rank / 4)


_WORDS = (
    "",
    "it's",
    "a\\b",
    '{"x,y"}',
    "NULL",
    " ",
    "$1",
    "--/*",
    "é漢",
    "v0012 ",
    "a\nb",
    "\\",
)
_FLOATS = ("0", "-0", "NaN", "Infinity", "-Infinity", "0.1", "1e-30")
_DAYS = ("infinity", "-infinity", "0044-03-15 BC")

# The wider types hold values that would match a narrower one if truncated.
INT2 = Type("int2", str, ("0", "1", "2", "-1", "32767", "-32768"))
INT4 = Type("int4", str, ("0", "1", "2", "-1", "32767", "65537", "2147483647"))
INT8 = Type("int8", str, ("0", "1", "2", "-1", "32767", "65537", "4294967297"))
INTEGERS = (INT2, INT4, INT8)
TEXT = Type("text", word, _WORDS)
NUMERIC = Type(
    "numeric",
    str,
    ("1", "1.0", "1.00", "NaN", "-0.5", "1e20", "0.000"),
    respell=lambda text: [text + ".0", text + ".00"],
)
ENUM = Type("fuzz.label", word, built_in=False)
ENUM_DEFINITION = enum_definition(ENUM.name, reversed(range(RANKS)))
SHIPPABLE_ENUM = Type("public.sent_alike", word, built_in=False)

FAMILIES: dict[tuple[Type, ...], float] = {
    INTEGERS: 1,
    (NUMERIC, NUMERIC, INT4): 3,
    (TEXT, Type("varchar(12)", word, _WORDS)): 3,
    (Type("char(8)", word, _WORDS), Type("varchar", word, _WORDS), TEXT): 2,
    tuple(
        Type(name, _quarter, _FLOATS, respell=lambda text: [])
        for name in ("float4", "float8")
    ): 2,
    (Type("uuid", lambda rank: f"{rank << 100:032x}", has_min_max=False),): 1,
    (
        Type("date", _day, _DAYS),
        Type("timestamp", _day, _DAYS + ("2023-12-20 00:00:00.000001",)),
        Type("timestamptz", _day, _DAYS + ("2023-12-20 01:00+01",)),
    ): 2,
    (
        Type(
            "interval",
            lambda rank: f"{rank} days",
            ("1 mon", "-1 day +2 hours", "0"),
            respell=lambda text: [f"{int(text.split()[0]) * 24} hours"],
        ),
    ): 1,
    (Type("bytea", word, ("", "\\x00", "\\x5c27"), has_min_max=False),): 0.5,
    (
        Type(
            "int4[]",
            lambda rank: f"{{{rank},7}}",
            ("{}", "{NULL}", "{{1,2},{3,4}}", "[0:1]={12,7}"),
        ),
    ): 1,
    (
        Type(
            "text[]",
            lambda rank: f"{{{word(rank)}}}",
            ("{}", "{NULL}", '{"NULL"}', '{"a,b","\\""}', '{"\\\\",""}'),
        ),
    ): 1,
    (
        Type(
            "jsonb",
            lambda rank: f'{{"n": {rank}}}',
            ("null", "[]", "{}", '"it\'s \\" \\\\"', "1.0", "1.00"),
            respell=lambda text: [text.replace("}", ".0}")],
            has_min_max=False,
        ),
    ): 1,
    (ENUM,): 1,
    (SHIPPABLE_ENUM,): 1,
}
