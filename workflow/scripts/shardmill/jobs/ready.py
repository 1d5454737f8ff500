"""The jobs that wait only for a core, in an order that costs little to keep."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import count
from typing import Any


class ReadyJobs(set[Any]):
    """A set with a queue for each whole priority. Jobs that have none are always next in line."""

    def __init__(self, priority_of: Callable[[Any], float | None]) -> None:
        self._priority_of, self._arrivals = priority_of, count()
        self._queues: dict[float | None, list[tuple[float, int, Any]]] = defaultdict(list)

    def add(self, job: Any) -> None:
        if job not in self:
            super().add(job)
            priority = self._priority_of(job)
            queue = self._queues[None if priority is None else priority // 1]
            heappush(queue, (-(priority or 0), next(self._arrivals), job))

    def update(self, *groups: Iterable[Any]) -> None:
        for jobs in groups:
            for job in jobs:
                self.add(job)

    def next_in_line(self, most: int) -> list[Any]:
        """The first `most` of each queue. A job that has left the set leaves its queue here."""
        jobs = []
        for priority, queue in self._queues.items():
            first: list[tuple[float, int, Any]] = []
            while queue and (priority is None or len(first) < most):
                if (entry := heappop(queue))[-1] in self:
                    first.append(entry)
            for entry in first:
                heappush(queue, entry)
                jobs.append(entry[-1])
        return jobs
