"""Pinned cases: one statement with hazards, and then a look at what it changed."""

import routines
import sqlstates
from hazards import Hazard, draw_hazards, errors_of
from pipelines import local_join, pipeline, writing_join
from scope import Context
from sinks import Sink, local_sink, remote_sink
from steps import Case, Step, Yardstick, do

_START = [
    "BEGIN",
    # Rows would come in the order in which the shards answer.
    "SET LOCAL enable_async_append = off",
    # Or in the order of whichever local scan is a little cheaper.
    "SET LOCAL enable_indexscan = off",
    # A rescan that is skipped has no effects, and sees none.
    "SET LOCAL enable_memoize = off",
    "SELECT setval('ticks', 1), setval('added', 1)",
]


def _choose_tables(context: Context) -> None:
    dice, schema = context.dice, context.schema
    if Hazard.MISMATCH in context.hazards:
        local, remote = dice.choice(schema.mismatched)
        context.local_tables, context.remote_tables = [local], [remote]
    elif Hazard.WRITE in context.hazards:
        context.written = dice.choice([schema.unsplit, *schema.remote])
        # A correlated subquery sees the writes as on stock, and an uncorrelated one
        # may miss them as on the twin. With both, neither's answer would be right.
        # And only stock knows what the other hazards do.
        context.may_hash = context.hazards == [Hazard.WRITE] and dice.chance(0.6)
        others = [table for table in schema.remote if table is not context.written]
        context.remote_tables = others if context.may_hash else [context.written]


def _preparation(context: Context) -> list[Step]:
    dice, first, settings = context.dice, [], []
    if Hazard.WRITE in context.hazards:
        # An IN list that is too big to hash is read bit by bit.
        settings.append("SET LOCAL work_mem = '4MB'")
    if Hazard.MISMATCH in context.hazards:
        # A merge join would rely on the shard's order.
        settings.append("SET LOCAL enable_mergejoin = off")
        # A mismatch that is not known when the query is planned forces a pull.
        how = dice.weighted({"expire": 5, "forget": 1, "remember": 3})
        if how == "expire":
            settings.append("SET LOCAL pxrescan.facts_lifetime = 0")
        elif how == "forget":
            first.append(do("SELECT forget()"))
    return [*first, do("; ".join(_START + settings))]


def _read(context: Context) -> Sink:
    dice = context.dice
    rows = pipeline(
        context, effects=Hazard.WRITE in context.hazards or dice.chance(0.6)
    )
    count = dice.randint(1, 12)
    how = dice.weighted({"all": 5, "limit": 4, "exists": 0.5, "cursor": 1})
    if how == "cursor":
        declare = f"DECLARE cur NO SCROLL CURSOR FOR {rows}"
        return Sink(f"FETCH {count} cur", [declare])
    if how == "exists" and _yardstick(context) is Yardstick.ONLY_STOCK:
        # For rows and columns that are thrown away, stock has fewer side effects than
        # one machine: it sends the OFFSET, and skips an aggregate of a remote view.
        used = f"SELECT FROM ({rows} OFFSET 0) src WHERE w IS NOT NULL OFFSET {count}"
        return Sink(f"SELECT EXISTS ({used})")
    if how == "exists":
        return Sink(f"SELECT EXISTS (SELECT FROM ({rows} OFFSET {count}) src)")
    return Sink(f"{rows}\nLIMIT {count}" if how == "limit" else rows)


def _has_twin(context: Context) -> bool:
    return not {Hazard.VIEW, Hazard.MISMATCH} & set(context.hazards)


def _statement(context: Context) -> Sink:
    """Only the twin can judge a subquery that misses its INSERT's own rows."""
    hazards = context.hazards
    writes = Hazard.WRITE in hazards
    effects = writes or Hazard.SETTING in hazards or Hazard.SEQUENCE in hazards
    kind = context.dice.weighted(
        {
            "read": 10,
            "local sink": 7 if effects else 0.5,
            "remote sink": 5 if writes and _has_twin(context) else 0,
            "writing join": 0.5 if writes else 0,
            "local join": 3 if hazards == [Hazard.MISMATCH] else 0,
        }
    )
    if kind == "local sink":
        return local_sink(context, pipeline(context, effects=False))
    if kind == "remote sink" and context.written:
        return remote_sink(context, context.written, pipeline(context, effects=False))
    if kind == "writing join":
        return Sink(writing_join(context))
    return Sink(local_join(context)) if kind == "local join" else _read(context)


def _traces(context: Context) -> list[str]:
    queries = ["SELECT last_value, mark() FROM ticks"]
    if Hazard.VIEW in context.hazards:
        queries.append("TABLE traces")
    if context.written:
        first = routines.FIRST_HOT_KEY
        hot = f"BETWEEN {first} AND {first + routines.HOT_KEYS - 1}"
        queries.append(
            f"SELECT id, k, right(w, 40) FROM {context.written.name}"
            f" WHERE id {hot} OR k {hot} OR id > {routines.FIRST_ADDED_ID}"
        )
    return queries


def _yardstick(context: Context) -> Yardstick:
    if context.blind:
        return Yardstick.EITHER
    as_on_stock = {Hazard.WRITE, Hazard.VIEW, Hazard.MISMATCH} & set(context.hazards)
    return Yardstick.ONLY_STOCK if as_on_stock else Yardstick.STOCK


def pinned_case(context: Context) -> Case:
    """Effects are not compared after an error, as the row that raises it may vary."""
    context.hazards = draw_hazards(context.dice)
    _choose_tables(context)
    steps, sink = _preparation(context), _statement(context)
    errors = errors_of(context.hazards)
    if context.written and not context.blind:
        # Its subqueries see its writes as on stock. In a subtree they rightly see none.
        steps.append(do("SET LOCAL pxrescan.enable_shard_work = off"))
    if sink.statement.startswith("MERGE"):
        errors |= {sqlstates.MORE_THAN_ONE_ROW}
    steps.append(Step([*sink.setup, sink.statement], errors=errors))
    aborted = frozenset([sqlstates.TRANSACTION_ABORTED])
    steps += [Step([sql], errors=aborted) for sql in sink.checks + _traces(context)]
    yardstick = _yardstick(context)
    shows_isolation = yardstick is Yardstick.ONLY_STOCK
    if sink.is_remote:
        # Subqueries see rows that go one by one as on stock, and miss those of a set.
        yardstick = Yardstick.EITHER
    elif _has_twin(context) and shows_isolation:
        # A subquery may see a function's writes as on stock, or miss them as locally.
        yardstick = Yardstick.STOCK
    return Case(
        [*steps, do("ROLLBACK")],
        None if sink.setup else sink.statement,
        tuple(hazard.name.lower() for hazard in context.hazards),
        yardstick,
        shows_isolation=shows_isolation,
    )
