"""Column types for filters that depend on the time zone.

Values lie half an hour apart, around the two days of 2024 on which the clocks of
North America changed. Havana's changed at midnight.
"""

from datetime import datetime, timedelta

from datatypes import RANKS, Type

ZONES = (
    "America/New_York",
    "America/Havana",
    "America/St_Johns",
    "Pacific/Auckland",
    "Asia/Kolkata",
)

_STARTS = (datetime(2024, 3, 8, 18), datetime(2024, 11, 1, 18))
_AWKWARD = ("infinity", "-infinity", "2224-01-01", "0044-03-15 BC")


def _time(rank: int) -> datetime:
    season, step = divmod(rank, RANKS // len(_STARTS))
    return _STARTS[season] + timedelta(minutes=30 * step)


ZONED = Type("timestamptz", lambda rank: f"{_time(rank)}+00", _AWKWARD)
UNZONED = Type("timestamp", lambda rank: str(_time(rank)), _AWKWARD)
DAY = Type("date", lambda rank: str(_time(rank).date()), _AWKWARD)
