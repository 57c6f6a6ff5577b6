"""What a program adds to a profile itself: spans, counters and instants, grouped in domains."""

from __future__ import annotations

from gluonic._base.errors import MXNetError, MXNetValueError
from gluonic.profiler._recorder import now, recorder

_MARKER_SCOPES = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}


class _Named:
    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A category of the table and the trace."""

    def new_task(self, name: str) -> Task:
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        return Marker(self, name)


class _Span(_Named):
    """The caller's time from `start` to `stop`, or in a `with` block. It does not wait for queued work."""

    def __init__(self, category: str, name: str) -> None:
        super().__init__(name)
        self._category = category
        self._starts: list[int] = []

    def start(self) -> None:
        self._starts.append(now())

    def stop(self) -> None:
        if not self._starts:
            raise MXNetError(f"The profiler's {type(self).__name__} {self.name!r} was not started: call start() first.")
        start = self._starts.pop()
        if recorder.is_on:
            recorder.add_span(self._category, self.name, start, now())

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()


class Task(_Span):
    """A span of a domain, for a unit of work."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(domain.name, name)


class Frame(_Span):
    """A span of a domain, for one turn of a loop."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(f"{domain.name},frame", name)


class Event(_Span):
    """A span outside any domain."""

    def __init__(self, name: str) -> None:
        super().__init__("event", name)


class Counter(_Named):
    """A number that the trace follows over time."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(name)
        self._domain, self._value = domain, 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        self._value = int(value)
        if recorder.is_on:
            recorder.add_level("Counters", self._domain.name, self.name, self._value, now())

    def increment(self, delta: int = 1) -> None:
        with recorder.lock:
            self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        self.increment(-delta)

    def __iadd__(self, delta: int) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Counter:
        self.decrement(delta)
        return self


class Marker(_Named):
    """An instant in the trace."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain

    def mark(self, scope: str = "process") -> None:
        """Mark the present, with a line as tall as the scope: 'global', 'process', 'thread', 'task' or 'marker'."""
        if scope not in _MARKER_SCOPES:
            raise MXNetValueError(f"A marker's scope is one of {', '.join(_MARKER_SCOPES)}, not {scope!r}.")
        if recorder.is_on:
            recorder.add_event("i", self.domain.name, self.name, now(), s=_MARKER_SCOPES[scope])
