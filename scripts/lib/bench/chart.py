"""What a plot, or a table of series, shows."""

from dataclasses import dataclass
from typing import Optional, Sequence

from .figure import Figure


@dataclass(frozen=True)
class Chart:
    """Named series of figures, one for each x; bars if the x are names."""

    title: str
    x_label: str
    y_label: str
    xs: Sequence[object]
    series: dict[str, list[Figure]]
    logarithmic: bool = True
    limit: Optional[float] = None
