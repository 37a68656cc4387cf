"""One module for each paper. `scripts/slides NAME` calls `redraw(settings)` of the module NAME."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    # Takes the charts, and whatever else is worth keeping.
    folder: Path
    small: bool
