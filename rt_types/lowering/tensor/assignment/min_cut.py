"""A minimum cut, which makes many binary choices together at the least cost."""

from collections import deque
from collections.abc import Sequence

_INFINITE = 1 << 512
_SINK = 0


class MinCut:
    """Each choice is to stay or to switch. Those that stay are on the source's side."""

    def __init__(self) -> None:
        self._arcs: list[list[int]] = [[]]
        self._excess = [0]
        """The capacity from the source to each vertex; if negative, that from it to the sink."""
        self._heads: list[int] = []
        self._capacity: list[int] = []
        """The residual capacity of each arc. The reverse of arc `a` is `a ^ 1`."""

    def add_choice(self) -> int:
        self._arcs.append([])
        self._excess.append(0)
        return len(self._arcs) - 1

    def charge(self, choices: Sequence[int], switches: bool, cost: int) -> None:
        """Add `cost`, once, if any of the choices switches; or if any stays, unless `switches`."""
        vertex = choices[0]
        if len(choices) > 1:
            vertex = self.add_choice()
            for choice in choices:
                self._join(*((vertex, choice) if switches else (choice, vertex)), _INFINITE)
        self._excess[vertex] += cost if switches else -cost

    def bind(self, choices: Sequence[int], cost: int) -> None:
        """Add `cost`, once, unless the choices all agree."""
        if len(choices) == 2:
            self._join(choices[0], choices[1], cost, cost)
        elif len(choices) > 2:
            inlet, outlet = self.add_choice(), self.add_choice()
            self._join(inlet, outlet, cost)
            for choice in choices:
                self._join(choice, inlet, _INFINITE)
                self._join(outlet, choice, _INFINITE)

    def _join(self, tail: int, head: int, capacity: int, reverse_capacity: int = 0) -> None:
        self._arcs[tail].append(len(self._heads))
        self._arcs[head].append(len(self._heads) + 1)
        self._heads += head, tail
        self._capacity += capacity, reverse_capacity

    def switched(self) -> set[int]:
        """The smallest set of switches that has the least cost, by Goldberg's push-relabel method."""
        for vertex, excess in enumerate(self._excess):
            if excess < 0:
                self._join(vertex, _SINK, -excess)
                self._excess[vertex] = 0
        while True:
            heights, nearest_first = self._distances()
            active = deque(vertex for vertex in nearest_first[:0:-1] if self._excess[vertex])
            if not active:
                return set(nearest_first)
            self._discharge(active, heights)

    def _distances(self) -> tuple[list[int], list[int]]:
        """How far each vertex is from the sink, and those that can reach it."""
        far, heads, capacity = len(self._arcs), self._heads, self._capacity
        heights, reached = [0] + [far] * (far - 1), [_SINK]
        for vertex in reached:  # The list grows.
            for arc in self._arcs[vertex]:
                if capacity[arc ^ 1] and heights[heads[arc]] == far:
                    heights[heads[arc]] = heights[vertex] + 1
                    reached.append(heads[arc])
        return heights, reached

    def _discharge(self, active: deque[int], heights: list[int]) -> None:
        """Push and relabel, until that has cost about as much as a global relabelling."""
        far, heads, capacity, excess = len(self._arcs), self._heads, self._capacity, self._excess
        steps = 2 * len(heads)
        while active and steps > 0:
            vertex, lowest = active.popleft(), far
            steps -= len(self._arcs[vertex])
            for arc in self._arcs[vertex]:
                if not capacity[arc]:
                    continue
                if heights[head := heads[arc]] >= heights[vertex]:
                    lowest = min(lowest, heights[head])
                    continue
                if head != _SINK and not excess[head]:
                    active.append(head)
                amount = min(excess[vertex], capacity[arc])
                capacity[arc] -= amount
                capacity[arc ^ 1] += amount
                excess[head] += amount
                excess[vertex] -= amount
                if not excess[vertex]:
                    break
            else:
                heights[vertex] = lowest + 1
                if lowest + 1 < far:
                    active.appendleft(vertex)
