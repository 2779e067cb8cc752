"""Column types that mean one thing on the coordinator and another on a shard.

With them, it matters on which side a condition is evaluated. Each is the declared
type, with the type that the shard stores.
"""

from dataclasses import replace

from datatypes import (
    ENUM,
    INT2,
    INT4,
    INT8,
    RANKS,
    SHIPPABLE_ENUM,
    TEXT,
    Type,
    enum_definition,
    word,
)

_THINGS = 20
_LABELS = 40
_MISSING = 5


def _over(declared: Type, stored: Type, *expressions: str) -> Type:
    return replace(declared, stored=stored, expressions=expressions)


def _too_narrow(declared: Type, name: str, step: int) -> Type:
    stored = Type(name, lambda rank: str(rank * step))
    return replace(declared, stored=stored, too_narrow=True)


def _label(rank: int) -> str:
    return word(rank % _LABELS)


def _enum(name: str) -> Type:
    return Type(f"public.{name}", _label, built_in=False)


def _stored_enum(name: str) -> Type:
    """Leaves out the labels that a shard's definition may lack."""
    return replace(_enum(name), regular=lambda rank: word(rank % (_LABELS - _MISSING)))


def _thing(rank: int) -> str:
    return f"public.thing{rank % _THINGS}"


def _half_fractions(rank: int) -> str:
    return str(rank + rank % 2 / 4)


def _tenth(rank: int) -> str:
    return str(rank / 10)


def _moment(rank: int) -> str:
    return f"{2000 + rank}-01-02 0{rank % 2}:00"


def _text(name: str, *awkward: str) -> Type:
    return Type(name, word, awkward)


_PADDED = ("v0020 ", "v0020  ", "", " ")
_ARITHMETIC = ("{} * 100000000", "{} + 2147483600")
_LENGTH = ("octet_length({})", "({} || '.')")
_ENUMS = ("sent_shorter", "sent_reversed", "kept_shorter", "kept_reversed")

MISMATCHES = [
    _over(INT2, INT4),
    _too_narrow(INT2, "int4", 200),
    _too_narrow(INT4, "int8", 10**7),
    _over(replace(INT8, awkward=INT4.awkward), INT4, *_ARITHMETIC),
    _over(replace(INT8, awkward=INT4.awkward), INT2, *_ARITHMETIC),
    _over(Type("numeric(6, 0)", str), Type("numeric", _half_fractions)),
    _over(Type("numeric", _half_fractions), Type("numeric(6, 0)", str), "scale({})"),
    _over(Type("numeric", str), Type("int4", str), "{} / 2"),
    _over(Type("float8", _tenth), Type("float4", _tenth)),
    _over(Type("date", _moment), Type("timestamp", _moment)),
    _over(_text("text", *_PADDED), _text("char(8)", *_PADDED), *_LENGTH),
    _over(_text("char(8)", *_PADDED), _text("text", *_PADDED), *_LENGTH),
    _over(Type("text", _label), _stored_enum("kept_reversed")),
    _over(Type("text", str), Type("int4", str)),
    *(_over(_enum(name), _stored_enum(name)) for name in _ENUMS),
    *(_over(Type(n, _thing), Type(n, _thing)) for n in ("regclass", "regtype")),
]


def _cased(rank: int) -> str:
    return word(rank // 2).upper() if rank % 2 else word(rank // 2)


_COLLATION = "public.unlike_c"
# Not every server has ICU, and none before version 12 can ignore case.
_COLLATIONS = (
    "(provider = icu, locale = '@colStrength=secondary', deterministic = false)",
    "(provider = icu, locale = 'en')",
    'FROM "POSIX"',
)

# What a migration can make of columns a and b. An enum keeps its type.
MIGRATED = (
    [type for type in MISMATCHES if type.built_in and not type.name.startswith("reg")],
    [
        _over(Type("text", _cased), Type(f"text COLLATE {_COLLATION}", _cased)),
        _over(Type("varchar(5)", word), Type("varchar(9)", lambda r: f"{word(r)} ")),
        *(_over(type, type) for type in (ENUM, SHIPPABLE_ENUM)),
    ],
)

# Enums whose labels differ on the shard, by column. Rows hold those that both have.
RELABELLED = {
    "shorter": _stored_enum("kept_shorter"),
    "reversed": _stored_enum("kept_reversed"),
}
UNKNOWN_LABEL = word(_LABELS - 1)

# For the shard whose encoding is LATIN1.
LATIN1_TEXT = _text("text", "é", "ÿ", "", "it's", "é", "ß")
OUTSIDE_LATIN1 = _over(
    _text(TEXT.name, "é", "€", "", "漢", "ÿ", "ß"), LATIN1_TEXT, *_LENGTH
)


def lasting_types(on_shard: bool) -> list[str]:
    """Types that outlive a schema, as the members of an extension have to.

    A thing has the same name everywhere and, but for chance, different OIDs.
    """
    statements = [f"CREATE TYPE {_thing(i)} AS ()" for i in range(_THINGS)]
    for name in _ENUMS:
        ranks = list(range(_LABELS))
        if on_shard:
            ranks = ranks[:-_MISSING] if name.endswith("shorter") else ranks[::-1]
        statements.append(enum_definition(f"public.{name}", ranks))
    statements.append(enum_definition(SHIPPABLE_ENUM.name, range(RANKS)))
    if on_shard:
        return statements + [
            f"DO $$BEGIN CREATE COLLATION {_COLLATION} {definition};"
            " EXCEPTION WHEN OTHERS THEN END$$"
            for definition in _COLLATIONS
        ]
    # Every server lists this extension, so postgres_fdw sends values of these types.
    sent = [f"public.{name}" for name in _ENUMS if name.startswith("sent")]
    for name in (*sent, SHIPPABLE_ENUM.name):
        statements.append(f"ALTER EXTENSION postgres_fdw ADD TYPE {name}")
    return statements
