"""Evicting cache files for a live watch in another process, so that scoring never waits."""

from vadflow.core.error_log import RepeatedErrorLog
from vadflow.core.interval_timer import IntervalTimer
from vadflow.runtime.background_worker import BackgroundWorker
from vadflow.storage.cache import is_cache_reservation_low, renew_cache_reservation

# The reservation stays low for as long as leases prevent eviction.
MIN_PRUNING_INTERVAL_SECONDS = 60


class BackgroundCachePruner:
    """Renews the cache's reservation before it is used up, and logs a failure to `error_log`."""

    def __init__(self, error_log: RepeatedErrorLog) -> None:
        self._worker = BackgroundWorker(error_log)
        self._timer = IntervalTimer(MIN_PRUNING_INTERVAL_SECONDS)

    def start_pruning_if_due(self) -> None:
        if self._worker.poll_call():
            self.stop_process()  # This releases the memory of the listing.
        if not self._worker.is_busy and is_cache_reservation_low() and self._timer.restart_if_due():
            self._worker.start_call(renew_cache_reservation)

    def stop_process(self) -> None:
        self._worker.stop_process()
