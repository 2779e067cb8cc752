"""The functions that queries call on the coordinator.

None can be inlined or sent to a shard. Their bodies qualify names, because
postgres_fdw empties search_path while it computes a parameter.
"""

from layouts import Table

SETTING = "fuzz.mark"

# Writers change the rows with these keys, and the keys of driving rows are folded
# onto them, so that a later row reads what an earlier one wrote.
FIRST_HOT_KEY = 12
HOT_KEYS = 3
FIRST_ADDED_ID = 9000

# Each returns its argument.
IDENTITIES = ("unshippable", "stable_sql", "stable_plpgsql")
# Each returns its first argument, and fails if the second is zero.
CHECKERS = ("checked_sql", "checked_plpgsql")
WRITERS = ("add", "change", "remove")


def hot_key(number: str) -> str:
    return f"({FIRST_HOT_KEY} + abs({number} % {HOT_KEYS}))"


def _function(signature: str, marks: str, body: str, returns: str = "int8") -> str:
    language = "plpgsql" if body.startswith("BEGIN") else "sql"
    return (
        f"CREATE FUNCTION {signature} RETURNS {returns}"
        f"\n  {marks} LANGUAGE {language} AS $${body}$$"
    )


_RETURN = "BEGIN RETURN n; END"

DEFINITIONS = [
    "CREATE SEQUENCE ticks",
    "CREATE SEQUENCE added",
    # A function that fails while it reads this leaves an executor half run.
    "CREATE TABLE unit AS SELECT 1 AS one",
    "CREATE TYPE outcome AS (id int8, k int8, z int8, w text)",
    _function("unshippable(n int8)", "IMMUTABLE STRICT", _RETURN),
    _function("opaque(n anyelement)", "IMMUTABLE STRICT", _RETURN, "anyelement"),
    _function("stable_sql(n int8)", "STABLE", "SELECT n OFFSET 0"),
    _function("stable_plpgsql(n int8)", "STABLE", _RETURN),
    _function("volatile_sql(n int8)", "VOLATILE", "SELECT n OFFSET 0"),
    _function(
        "checked_sql(n int8, z int8)",
        "STABLE",
        # With arithmetic on a NULL n, only a generic plan would raise the error.
        "SELECT n FROM fuzz.unit WHERE one / z IS NOT NULL",
    ),
    _function(
        "checked_plpgsql(n int8, z int8)",
        "IMMUTABLE",
        "BEGIN RETURN n + 0 * (1 / z); END",
    ),
    _function("ticked(n int8)", "VOLATILE", "SELECT nextval('fuzz.ticks'); SELECT n"),
    _function(
        "marked(n int8)",
        "VOLATILE",
        f"SELECT set_config('{SETTING}', coalesce(n % 50, 0)::text, true); SELECT n",
    ),
    _function("mark()", "STABLE", f"BEGIN RETURN current_setting('{SETTING}'); END"),
    _function(
        "forget()",
        "VOLATILE",
        "BEGIN IF to_regproc('public.pxrescan_forget') IS NOT NULL"
        " THEN PERFORM public.pxrescan_forget(); END IF; END",
        "void",
    ),
    # The number of times that a row has been changed.
    _function(
        "changes(w text)",
        "IMMUTABLE",
        "BEGIN RETURN coalesce(length(w) - length(rtrim(w, '+')), 0); END",
    ),
]


def writers(table: Table) -> list[str]:
    """Functions named VERB_TABLE that write to `table`, and return their argument."""
    key = hot_key("coalesce(n, 0)")
    where = f"WHERE id = {key} OR k = {key}"
    targets = [f"fuzz.{target}" for target in table.write_targets]
    bodies = [
        f"INSERT INTO {targets[0]} (id, k, z, w)"
        f" VALUES ({FIRST_ADDED_ID} + nextval('fuzz.added'), {key}, 1, 'added');",
        " ".join(f"UPDATE {t} SET w = concat(w, '+') {where};" for t in targets),
        " ".join(f"DELETE FROM {t} {where};" for t in targets),
    ]
    return [
        _function(f"{verb}_{table.name}(n int8)", "VOLATILE", f"{body} SELECT n")
        for verb, body in zip(WRITERS, bodies)
    ]
