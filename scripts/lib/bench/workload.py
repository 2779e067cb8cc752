"""The queries, each as an application writes it and as an expert would batch it."""

from dataclasses import dataclass

from .lab import BY_HAND, Contender


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    by_hand: str

    def sql_for(self, contender: Contender) -> str:
        return self.by_hand if contender == BY_HAND else self.sql


def fetch(table: str, key: str, keys: str, columns: str = "*") -> str:
    """Returns a subquery that gets the rows of all the keys in one request."""
    return f"(SELECT {columns} FROM {table} WHERE {key} = ANY (ARRAY({keys})) OFFSET 0)"


def lookup(keys: str, target: str, columns: str = "k.id, t.label") -> Query:
    """Returns the join of a table of keys to a target."""
    join = f"SELECT {columns} FROM {keys} k JOIN {{}} t ON t.id = k.id"
    batch = fetch(target, "id", f"SELECT id FROM {keys}")
    return Query(f"{keys} to {target}", join.format(target), join.format(batch))


def page(first: str) -> Query:
    alerts = f"(SELECT * FROM alerts WHERE id >= {first} ORDER BY id LIMIT 20) a"
    join = f"SELECT a.id, d.name FROM {alerts} JOIN {{}} d ON d.id = a.device_id"
    batch = fetch("devices", "id", f"SELECT device_id FROM {alerts}", "id, name")
    return Query("page of 20", join.format("devices"), join.format(batch))


def _device_join(name: str, key: str, column: str) -> Query:
    join = f"SELECT a.id, d.site_id FROM alerts a JOIN {{}} d ON d.{key} = a.{column}"
    batch = fetch("devices", key, f"SELECT {column} FROM alerts", f"{key}, site_id")
    return Query(name, join.format("devices"), join.format(batch))


def _readings(columns: str) -> str:
    return fetch("readings", "device_id", "SELECT device_id FROM alerts", columns)


def _over_readings(name: str, template: str, columns: str) -> Query:
    return Query(name, template.format("readings"), template.format(_readings(columns)))


SHARDED_JOIN = _over_readings(
    "join, sharded",
    "SELECT a.id, r.value FROM alerts a JOIN {} r ON r.device_id = a.device_id",
    "device_id, value",
)

QUERIES = [
    _device_join("join", "id", "device_id"),
    _device_join("join, uuid key", "serial", "serial"),
    _device_join("join, text key", "name", "device_name"),
    SHARDED_JOIN,
    _over_readings(
        "left join",
        """SELECT a.id, r.value
           FROM alerts a LEFT JOIN {} r ON r.device_id = a.device_id""",
        "device_id, value",
    ),
    _over_readings(
        "semi join",
        """SELECT a.id FROM alerts a
           WHERE EXISTS (SELECT FROM {} r WHERE r.device_id = a.device_id)""",
        "device_id",
    ),
    _over_readings(
        "anti join",
        """SELECT a.id FROM alerts a
           WHERE NOT EXISTS (SELECT FROM {} r WHERE r.device_id = a.device_id)""",
        "device_id",
    ),
    Query(
        "scalar subquery",
        """SELECT a.id,
                  (SELECT max(value) FROM readings r WHERE r.device_id = a.device_id)
           FROM alerts a""",
        f"""SELECT a.id, max(r.value) FROM alerts a
            LEFT JOIN {_readings("device_id, value")} r USING (device_id)
            GROUP BY a.id""",
    ),
    Query(
        "subquery filter",
        """SELECT a.id FROM alerts a WHERE 200 <
           (SELECT sum(value) FROM readings r WHERE r.device_id = a.device_id)""",
        f"""SELECT a.id FROM alerts a
            JOIN {_readings("device_id, value")} r USING (device_id)
            GROUP BY a.id HAVING 200 < sum(r.value)""",
    ),
    Query(
        "LATERAL top 2",
        """SELECT a.id, latest.value FROM alerts a,
           LATERAL (SELECT value FROM readings r WHERE r.device_id = a.device_id
                    ORDER BY taken_at DESC LIMIT 2) latest""",
        f"""SELECT a.id, latest.value FROM alerts a JOIN (
                SELECT *, rank() OVER (PARTITION BY device_id ORDER BY taken_at DESC)
                FROM {_readings("*")} r) latest USING (device_id)
            WHERE rank <= 2""",
    ),
    Query(
        "nested subquery",
        """SELECT a.id, (SELECT (SELECT s.name FROM sites s WHERE s.id = d.site_id)
                         FROM devices d WHERE d.id = a.device_id)
           FROM alerts a""",
        f"""WITH d AS
            {fetch("devices", "id", "SELECT device_id FROM alerts", "id, site_id")}
            SELECT a.id, s.name FROM alerts a LEFT JOIN d ON d.id = a.device_id
            LEFT JOIN {fetch("sites", "id", "SELECT site_id FROM d")} s
            ON s.id = d.site_id""",
    ),
    page("500"),
]
