"""Whose connection a transaction uses: postgres_fdw's or pxrescan's.

A server belongs to one of them from its first use in a transaction. A comparison
shows nothing unless each side has kept to its own, so both are watched.
"""

# postgres_fdw says this as it begins a remote transaction, if it is watched.
STOCK_BEGINS = "starting remote transaction on connection"
WATCH = "SET client_min_messages = debug3"
# For a transaction in which postgres_fdw may rightly own a server.
UNWATCH = "SET LOCAL client_min_messages = notice"

# What pxrescan.enabled is on this side, so that stock's is never switched on.
SIDE = "fuzz.enabled"
SWITCH_OFF = "SET LOCAL pxrescan.enabled = off"
SWITCH_BACK = (
    f"SELECT FROM set_config('pxrescan.enabled', current_setting('{SIDE}', true), true)"
)


def by_stock(sql: str) -> str:
    """In autocommit, the settings last for just these statements."""
    return f"{UNWATCH}; {SWITCH_OFF}; {sql}"
