"""Copies between the host and a card, by way of pinned buffers. The card's context must be current."""

import threading
from collections import defaultdict, deque
from typing import Any

import numpy as np

_SMALLEST_BYTES, _PIECE_BYTES = 1 << 12, 1 << 23
_MOST_IN_FLIGHT = 1 << 28  # bytes by which uploads may run ahead of the card


class Staging:
    def __init__(self, driver: Any, stream: Any) -> None:
        self._driver, self._stream, self._lock = driver, stream, threading.Lock()
        self._spare: dict[int, list[tuple[np.ndarray, Any]]] = defaultdict(list)  # each buffer has its event
        self._in_flight: deque[tuple[np.ndarray, Any]] = deque()
        self._bytes_in_flight = 0

    def upload(self, address: int, data: Any) -> None:
        data = np.asarray(data)
        for start in range(0, data.size, _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            with self._lock:
                pinned, event = self._take(piece.size)
                pinned[: piece.size] = piece
                self._driver.memcpy_htod_async(address + start, pinned[: piece.size], self._stream)
                self._launched(pinned, event)

    def download(self, data: Any, address: int) -> None:
        data = np.asarray(data)
        for start in range(0, data.size, _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            with self._lock:
                pinned, event = self._take(piece.size)
                self._driver.memcpy_dtoh_async(pinned[: piece.size], address + start, self._stream)
                self._launched(pinned, event)
                event.synchronize()
                piece[:] = pinned[: piece.size]

    def _launched(self, pinned: np.ndarray, event: Any) -> None:
        self._in_flight.append((pinned, event))
        self._bytes_in_flight += pinned.size
        event.record(self._stream)

    def _take(self, size: int) -> tuple[np.ndarray, Any]:
        """Return a buffer that no copy is using."""
        capacity = max(1 << (size - 1).bit_length(), _SMALLEST_BYTES)
        while self._in_flight and not self._spare[capacity]:
            pinned, event = self._in_flight[0]
            if self._bytes_in_flight > _MOST_IN_FLIGHT:
                event.synchronize()
            elif not event.query():
                break
            self._spare[pinned.size].append(self._in_flight.popleft())
            self._bytes_in_flight -= pinned.size
        if self._spare[capacity]:
            return self._spare[capacity].pop()
        driver = self._driver
        return driver.pagelocked_empty(capacity, np.uint8), driver.Event(driver.event_flags.DISABLE_TIMING)
