"""A quantity over time, in bounded memory."""

import bisect
from typing import NamedTuple

MAX_POINTS = 2000


class Point(NamedTuple):
    time: float
    value: float
    seq: int


class Series:
    """Points over time. In a long run neighbouring points merge, and the higher value stays, so no peak is lost."""

    def __init__(self) -> None:
        self.points: list[Point] = []
        self.last = 0.0
        self._latest = 0.0
        self._resolution = 1e-3

    @property
    def peak(self) -> Point | None:
        return max(self.points, key=lambda point: point.value, default=None)

    def at(self, time: float) -> float:
        """The value just before that time."""
        index = bisect.bisect_left(self.points, time, key=lambda point: point.time)
        return self.points[index - 1].value if index else 0

    def add(self, time: float, value: float, seq: int) -> None:
        self.last, self._latest = value, time
        self._merge(Point(time, value, seq))
        if len(self.points) > MAX_POINTS:
            self._resolution = max(self._resolution, time / MAX_POINTS) * 2
            points, self.points = self.points, []
            for point in points:
                self._merge(point)

    def add_spike(self, start: float, end: float, value: float, seq: int) -> None:
        """Adds a peak that was reached at some time between `start` and `end`, and that no sample saw."""
        if value > (level := self.last):
            self.add(max(start, self._latest), value, seq)
            self.add(end, level, seq)

    def _merge(self, point: Point) -> None:
        points = self.points
        if not points or points[-1].time // self._resolution != point.time // self._resolution:
            points.append(point)
        elif point.value > points[-1].value:
            points[-1] = point
