"""SQL functions that look up a remote table. Each is named VERB_TABLE.

Each has one right value and cannot fail. Their bodies qualify names, because
postgres_fdw empties search_path while it computes a parameter.
"""

from dice import Dice
from layouts import Table

_MARKS = {
    "STABLE": 10,
    "STABLE STRICT": 8,
    "STABLE PARALLEL SAFE": 1,
    "STABLE SECURITY DEFINER": 0.5,
    "STABLE SET DateStyle = 'SQL, DMY'": 0.5,
    "VOLATILE": 0.5,
}


def _body(dice: Dice, select: str, returns: str) -> str:
    forms = {f"AS $${select}$$": 2.0}
    if "anyelement" not in returns:
        forms[f"BEGIN ATOMIC {select}; END"] = 1
    if returns in ("int8", "text"):
        forms[f"RETURN (SELECT * FROM ({select}) q LIMIT 1)"] = 0.5
    return dice.weighted(forms)


def definitions(dice: Dice, table: Table, other: Table) -> list[str]:
    """Some call those of `other`, which are defined first unless it is `table`."""
    name, rows = table.name, f"fuzz.{table.name} t"
    limit = dice.choice(["", "", " LIMIT 2", " OFFSET 1"])
    functions = {
        f"text_{name}(n int8)": (
            "text",
            f"SELECT concat(t.a, right(t.w, 9)) FROM {rows} WHERE t.id = n",
        ),
        f"first_{name}(n int8, skip int8 DEFAULT 1)": (
            "int8",
            f"SELECT t.id FROM {rows} WHERE t.k = n AND t.z IS DISTINCT FROM skip"
            f" ORDER BY t.id DESC{limit}",
        ),
        f"count_{name}(n int8, unused int8)": (
            "int8",
            f"SELECT count(*) FROM {rows} WHERE t.k = $1 OR t.id = $1",
        ),
        f"row_{name}(n int8)": (
            "outcome",
            f"SELECT t.id, t.k, t.z, t.w FROM {rows} WHERE t.k = n ORDER BY t.id",
        ),
        f"match_{name}(x anyelement)": (
            "anyelement",
            f"SELECT x FROM {rows} WHERE t.a = x",
        ),
        f"nested_{name}(n int8)": (
            "int8",
            f"SELECT fuzz.first_{other.name}(t.k, n) FROM {rows} WHERE t.id = n",
        ),
        f"sum_{name}(n int8)": (
            "int8",
            f"SELECT fuzz.first_{name}(n) + fuzz.count_{other.name}(n, 0)",
        ),
        f"rows_{name}(n int8)": (
            "SETOF outcome",
            f"SELECT t.id, t.k, t.z, t.w FROM {rows} WHERE t.k = n",
        ),
    }
    return [
        f"CREATE FUNCTION {signature} RETURNS {returns} {dice.weighted(_MARKS)}"
        f"\n  LANGUAGE sql {_body(dice, select, returns)}"
        for signature, (returns, select) in functions.items()
    ]
