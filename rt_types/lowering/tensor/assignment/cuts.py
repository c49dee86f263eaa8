"""Many choices between two sides, made together at the least cost: a minimum cut."""

from collections import deque
from collections.abc import Sequence

_ENDLESS = 1 << 512
_SINK = 0


class Cut:
    """Each choice is to stay or to switch. Those that stay are on the source's side."""

    def __init__(self) -> None:
        self._arcs: list[list[int]] = [[]]
        self._excess = [0]
        """What the source gives a vertex; if negative, what the sink takes from it."""
        self._heads: list[int] = []
        self._room: list[int] = []
        """By arc. The reverse of an arc is the one that differs from it in the lowest bit."""

    def add_choice(self) -> int:
        self._arcs.append([])
        self._excess.append(0)
        return len(self._arcs) - 1

    def charge(self, choices: Sequence[int], switches: bool, cost: int) -> None:
        """Pay `cost`, once, if any of the choices goes the way that `switches` says."""
        vertex = choices[0]
        if len(choices) > 1:
            vertex = self.add_choice()
            for choice in choices:
                self._join(*((vertex, choice) if switches else (choice, vertex)), _ENDLESS)
        self._excess[vertex] += cost if switches else -cost

    def bind(self, choices: Sequence[int], cost: int) -> None:
        """Pay `cost`, once, unless the choices all go the same way."""
        if len(choices) == 2:
            self._join(choices[0], choices[1], cost, cost)
        elif len(choices) > 2:
            inlet, outlet = self.add_choice(), self.add_choice()
            self._join(inlet, outlet, cost)
            for choice in choices:
                self._join(choice, inlet, _ENDLESS)
                self._join(outlet, choice, _ENDLESS)

    def _join(self, tail: int, head: int, room: int, room_back: int = 0) -> None:
        self._arcs[tail].append(len(self._heads))
        self._arcs[head].append(len(self._heads) + 1)
        self._heads += head, tail
        self._room += room, room_back

    def switched(self) -> set[int]:
        """The fewest choices that switch at the least cost. This is Goldberg's push and relabel."""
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
        far, heads, room = len(self._arcs), self._heads, self._room
        heights, reached = [0] + [far] * (far - 1), [_SINK]
        for vertex in reached:  # The list grows.
            for arc in self._arcs[vertex]:
                if room[arc ^ 1] and heights[heads[arc]] == far:
                    heights[heads[arc]] = heights[vertex] + 1
                    reached.append(heads[arc])
        return heights, reached

    def _discharge(self, active: deque[int], heights: list[int]) -> None:
        """Push downhill, until that has cost about as much as finding the true heights again."""
        far, heads, room, excess = len(self._arcs), self._heads, self._room, self._excess
        steps = 2 * len(heads)
        while active and steps > 0:
            vertex, lowest = active.popleft(), far
            steps -= len(self._arcs[vertex])
            for arc in self._arcs[vertex]:
                if not room[arc]:
                    continue
                if heights[head := heads[arc]] >= heights[vertex]:
                    lowest = min(lowest, heights[head])
                    continue
                if head != _SINK and not excess[head]:
                    active.append(head)
                amount = min(excess[vertex], room[arc])
                room[arc] -= amount
                room[arc ^ 1] += amount
                excess[head] += amount
                excess[vertex] -= amount
                if not excess[vertex]:
                    break
            else:
                heights[vertex] = lowest + 1
                if lowest + 1 < far:
                    active.appendleft(vertex)
