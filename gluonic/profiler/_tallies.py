"""Running statistics by category and name, as a table or as JSON."""

import dataclasses
import json
import math
from collections import defaultdict
from typing import Any

from gluonic._base.errors import MXNetValueError

_ORDERS = ("total", "avg", "min", "max", "count")
_TITLES = {
    "Count": "Total Count",
    "Total": "Time (ms)",
    "Min": "Min Time (ms)",
    "Max": "Max Time (ms)",
    "Avg": "Avg Time (ms)",
    "GFLOP/s": "GFLOP/s",
    "Written": "Written (kB)",
}


@dataclasses.dataclass
class _Tally:
    count: int = 0
    total: float = 0
    least: float = math.inf
    most: float = -math.inf
    flops: int = 0
    written: int = 0

    def columns(self) -> dict[str, float]:
        plain = {"Count": self.count, "Total": self.total, "Min": self.least, "Max": self.most}
        return plain | {"Avg": self.total / self.count}

    def rates(self) -> dict[str, float]:
        return {
            "GFLOP/s": self.flops / self.total / 1e6 if self.total else 0,
            "Written": self.written / self.count / 1e3,
        }


class Tallies:
    """The sections are "Time" in milliseconds, "Memory" in kilobytes, and "Counters"."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str], dict[str, _Tally]] = defaultdict(lambda: defaultdict(_Tally))

    def add(self, section: str, category: str, name: str, value: float, flops: int = 0, written: int = 0) -> None:
        tally = self._tallies[section, category][name]
        tally.count, tally.total = tally.count + 1, tally.total + value
        tally.least, tally.most = min(tally.least, value), max(tally.most, value)
        tally.flops, tally.written = tally.flops + flops, tally.written + written

    def report(self, format: str, sort_by: str, ascending: bool) -> str:
        if format not in ("table", "json") or sort_by not in _ORDERS:
            raise MXNetValueError(
                f"profiler.dumps: format is {format!r} and sort_by {sort_by!r}. "
                f"Use 'table' or 'json', and one of {', '.join(_ORDERS)}."
            )
        sections: dict[str, dict[str, Any]] = {"Time": {}, "Memory": {}, "Counters": {}}
        for (section, category), tallies in sorted(self._tallies.items()):
            has_rates = any(tally.written for tally in tallies.values())
            rows = [(name, tally.columns() | (tally.rates() if has_rates else {})) for name, tally in tallies.items()]
            rows.sort(key=lambda row: row[1][sort_by.title()], reverse=not ascending)
            if section != "Time":  # a sum of levels means nothing
                for _, columns in rows:
                    del columns["Total"]
            sections[section][category] = dict(rows)
        if format == "json":
            return json.dumps(sections | {"Unit": {"Time": "ms", "Memory": "kB"}}, indent=2)
        tables = (_table(section, *item) for section, categories in sections.items() for item in categories.items())
        return "\n".join(["Profile Statistics:", *tables])


def _table(section: str, category: str, rows: dict[str, dict[str, float]]) -> str:
    unit = " Use (kB)" if section == "Memory" else ""
    titles = [_TITLES[key] if section == "Time" or key == "Count" else key + unit for key in next(iter(rows.values()))]
    lines = [["Name", *titles], ["----", *("-" * len(title) for title in titles)]]
    for name, columns in rows.items():
        lines.append([name, *(f"{value:.{0 if key == 'Count' else 4}f}" for key, value in columns.items())])
    width = max(len(line[0]) for line in lines)
    text = (line[0].ljust(width) + "".join(cell.rjust(15) for cell in line[1:]) for line in lines)
    return "\n".join([category, "=" * 17, *text, ""])
