"""Size batches so that each is done long before a transaction or the group would time out."""

_MOST_RECORDS, _MOST_BYTES = 16_384, 16 * 2**20
_TARGET_SECONDS = 1.0


class BatchSizer:
    def __init__(self) -> None:
        self._share = 1 / 16

    @property
    def records(self) -> int:
        return max(round(self._share * _MOST_RECORDS), 1)

    @property
    def size(self) -> int:
        return round(self._share * _MOST_BYTES)

    def took(self, records: int, size: int, seconds: float) -> None:
        used = max(records / _MOST_RECORDS, size / _MOST_BYTES)
        if seconds > 2 * _TARGET_SECONDS:
            # Gently, as a slow commit may be no fault of the batch.
            self._set(min(max(used * _TARGET_SECONDS / seconds, self._share / 4), self._share))
        elif seconds < _TARGET_SECONDS and used >= 0.5 * self._share:
            self._set(2 * self._share)

    def failed(self) -> None:
        """Else a batch that is too much for a slow broker would be tried for ever."""
        self._set(self._share / 4)

    def _set(self, share: float) -> None:
        self._share = min(max(share, 1 / _MOST_RECORDS), 1.0)
