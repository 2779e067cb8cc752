"""Reports that join a tenants' table to small ones, which shards could be sent."""

from dataclasses import dataclass, field

import subtrees
import terms
from queries import Query
from reach import Reach
from roles import ROLES
from scope import Context, Scan, Source, source
from steps import Case, Step
from terms import conjunction
from wholes import twin_case

_NUMBERS = ("id", "k", "z")


@dataclass
class _Star:
    tables: str
    rows: list[Source]
    where: list[str] = field(default_factory=list)

    @property
    def sql(self) -> str:
        return f"{self.tables} WHERE {conjunction(self.where)}"


def _numbers_of(alias: str, model: Source) -> Source:
    return source(alias, {column: model.types[column] for column in _NUMBERS})


def _small_scan(context: Context) -> Scan:
    schema = context.schema
    table = context.dice.choice([*schema.local, *schema.local, schema.small_foreign])
    return Scan(table, context.alias("d"))


def _dimension(context: Context) -> tuple[str, Source]:
    """A table, or a subquery of one. Any of its keys may repeat or be null."""
    dice, scan = context.dice, _small_scan(context)
    if dice.chance(0.7):
        return scan.sql, scan.row
    row, alias = scan.row, context.alias("d")
    id, k, z = (row[column] for column in _NUMBERS)
    rest = f"FROM {scan.sql} WHERE {conjunction(terms.tests(context, row))}"
    item = dice.choice(
        [
            f"(SELECT {id}, {k}, coalesce({z}, 2) AS z {rest})",
            f"(SELECT min({id}) AS id, max({k}) AS k, {z} {rest} GROUP BY 3)",
            f"(SELECT {id}, {k}, {z} {rest} ORDER BY 1, 2, 3 LIMIT 5)",
            "shared",
        ]
    )
    return f"{item} {alias}", _numbers_of(alias, row)


def _link(reach: Reach, row: Source, dimension: Source) -> str:
    dice = reach.context.dice
    own, other = row[dice.choice(_NUMBERS)], dimension[dice.choice(_NUMBERS)]
    choices = {
        f"{row['z']} = {dimension['id']}": 5,
        f"{own} = {other}": 4,
        f"{row['z']} = {dimension['z']} AND {row['k']} % 7 = {dimension['id']}": 1,
        f"({row['z']}, {row['k']}) = ({dimension['z']}, {dimension['id']})": 1,
        f"{own}::text = {other}::text": 1,
        f"{own} BETWEEN {other} AND {dimension['id']}": 0.5,
        f"{row['z']} IS NOT DISTINCT FROM {dimension['z']}": 0.5,
        f"unshippable({row['z']}) = {dimension['z']}": 0.3,
    }
    if "tenant" in row.columns:
        choices[f"{row['tenant']} = {reach.tenant_of(dimension['id'])}"] = 2
    if "w" in row.columns and "w" in dimension.columns:
        choices[f"{row['w']} = {dimension['w']}"] = 1
    return dice.weighted(choices)


def _join(reach: Reach, star: _Star) -> None:
    """Mostly to the fact table, and otherwise as in a snowflake."""
    context, dice = reach.context, reach.context.dice
    item, row = _dimension(context)
    on = [_link(reach, dice.choice(star.rows[:1] * 3 + star.rows), row)]
    (on if dice.chance(0.5) else star.where).extend(terms.tests(context, row))
    kind = dice.weighted({"": 10, " LEFT": 6, " RIGHT": 1.5})
    sides = [star.tables, item]
    if dice.chance(0.15):
        sides.reverse()
    star.tables = f"({sides[0]}{kind} JOIN {sides[1]} ON {conjunction(on)})"
    star.rows.append(row)
    if kind == " LEFT" and dice.chance(0.15):
        star.where.append(f"{row['id']} IS NULL")


def _membership(reach: Reach, star: _Star) -> None:
    context, dice = reach.context, reach.context.dice
    item, row = _dimension(context)
    sought, tests = dice.choice(star.rows), terms.tests(context, row)
    negation = dice.choice(["", "", "NOT "])
    if dice.chance(0.5):
        tests = [_link(reach, sought, row), *tests]
        test = f"{negation}EXISTS (SELECT * FROM {item} WHERE {conjunction(tests)})"
    else:
        listed = f"SELECT {row[dice.choice(_NUMBERS)]} FROM {item}"
        test = f"{sought['z']} {negation}IN ({listed} WHERE {conjunction(tests)})"
    star.where.append(test)


def _as_view(reach: Reach, star: _Star) -> _Star:
    first, last = star.rows[0], star.rows[-1]
    alias = reach.context.alias("v")
    z = reach.context.dice.choice([last["z"], f"coalesce({last['z']}, 1)"])
    outputs = f"{first['tenant']} AS tenant, {first['id']}, {first['k']}, {z} AS z"
    row = source(alias, {column: first.types[column] for column in subtrees.COLUMNS})
    view = f"(SELECT {outputs} FROM {star.sql}) {alias}"
    return _Star(view, [row], terms.tests(reach.context, row))


def _star(reach: Reach) -> _Star:
    dice = reach.context.dice
    facts = subtrees.rows(reach, dice.weighted({0: 9, 1: 1}))
    star = _Star(facts.tables, [facts.row], facts.where)
    for _ in range(dice.weighted({1: 3, 2: 4, 3: 2})):
        dice.weighted({_join: 3, _membership: 1})(reach, star)
        if dice.chance(0.12):
            star = _as_view(reach, star)
    return star


def _summary(reach: Reach) -> Query:
    context, dice, star = reach.context, reach.context.dice, _star(reach)
    facts = star.rows[0]
    keys = [dice.choice(star.rows)[dice.choice(_NUMBERS)] for _ in range(2)]
    keys += [facts["tenant"], terms.key(context, facts)]
    keys += [row["w"] for row in star.rows[1:] if "w" in row.columns]
    keys = list(dict.fromkeys(dice.sample(keys, dice.weighted({0: 2, 1: 5, 2: 3}))))
    values = [
        terms.aggregate(context, facts),
        f"sum({facts['z']} * 1.5 * {star.rows[-1]['z']})",
        f"count({dice.choice(['', 'DISTINCT '])}{star.rows[-1]['id']})",
    ]
    outputs = ", ".join([*keys, "count(*)", *dice.sample(values, dice.randint(0, 2))])
    listed = ", ".join(keys)
    grouping = dice.weighted({listed: 6, f"ROLLUP ({listed})": 1}) if keys else "()"
    return Query(f"SELECT {outputs} FROM {star.sql} GROUP BY {grouping}")


def _rows(reach: Reach) -> str:
    star = _star(reach)
    first, last = star.rows[0], star.rows[-1]
    outputs = f"{first['tenant']} AS tenant, {first['id']}, {last['k']}, {last['z']}"
    return f"{outputs} FROM {star.sql}"


def _details(reach: Reach) -> Query:
    dice = reach.context.dice
    sql = f"SELECT {dice.choice(['', 'DISTINCT '])}{_rows(reach)}"
    if dice.chance(0.5):
        return Query(sql)
    return Query(f"{sql} ORDER BY 4, 3 DESC, 2, 1 LIMIT {dice.randint(1, 9)}", True)


def _arms(reach: Reach) -> Query:
    both = f"SELECT {_rows(reach)} UNION ALL SELECT {_rows(reach)}"
    return Query(f"SELECT z, count(*), max(id) FROM ({both}) u GROUP BY z")


def _totals_side_by_side(reach: Reach) -> Query:
    """A WITH query that is read twice, and that shards can compute slot by slot."""
    dice = reach.context.dice
    totals = (
        f"SELECT tenant, z, count(*) AS n FROM (SELECT {_rows(reach)}) r GROUP BY 1, 2"
    )
    on = dice.weighted(
        {
            "a.tenant = b.tenant AND a.z < b.z": 4,
            "a.tenant = b.tenant": 2,
            "a.z = b.z": 1,
        }
    )
    joined = f"totals a {dice.choice(['', 'LEFT ', 'RIGHT '])}JOIN totals b ON {on}"
    outputs = dice.choice(["a.tenant, a.n, b.n", "count(*), sum(a.n - b.n)"])
    return Query(f"WITH totals AS ({totals}) SELECT {outputs} FROM {joined}")


def _with_shared(context: Context, question: Query) -> str:
    table = context.schema.local[0].name
    shared = f"WITH shared AS (SELECT id, k, z FROM {table} WHERE id <> 3)"
    if question.sql.startswith("WITH "):
        return f"{shared}, {question.sql.removeprefix('WITH ')}"
    return f"{shared} {question.sql}"


def _policies(context: Context) -> list[str]:
    dice, schema, setup = context.dice, context.schema, []
    for table in dice.sample([*schema.local, *schema.matching], 2):
        setup += [
            f"ALTER TABLE {table.name} ENABLE ROW LEVEL SECURITY",
            f"CREATE POLICY odd ON {table.name} USING (id % 3 <> {dice.randrange(3)})",
        ]
    return [*setup, f"SET LOCAL ROLE {dice.choice(ROLES)}"]


def star_case(context: Context) -> Case:
    """The tables are too small for a broadcast to pay, so it is forced."""
    dice, schema = context.dice, context.schema
    reach = Reach(context, dice.choice([schema.matching] * 3 + [schema.neighbours]))
    context.has_parameter = dice.chance(0.2)
    shapes = {_summary: 12, _details: 4, _arms: 1.5, _totals_side_by_side: 2}
    question = dice.weighted(shapes)(reach)
    sql = _with_shared(context, question)
    size = dice.weighted({100000: 9, 6: 1})
    setup = [
        "SET LOCAL pxrescan.debug_force_broadcast = on",
        f"SET LOCAL pxrescan.broadcast_size = {size}",
        *(_policies(context) if dice.chance(0.12) else []),
    ]
    runs = [sql]
    if context.has_parameter:
        setup += [
            "SET LOCAL plan_cache_mode = force_generic_plan",
            f"PREPARE plan (int) AS {sql}",
        ]
        runs = [f"EXECUTE plan ({number})" for number in dice.sample(range(4), 2)]
    return twin_case(setup, [Step([run], question.ordered) for run in runs], runs[0])
