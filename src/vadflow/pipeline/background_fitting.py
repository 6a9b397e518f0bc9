"""Refitting the baselines of live cameras in another process, so that scoring never waits."""

import os
from collections.abc import Iterator
from pathlib import Path

from vadflow.core.errors import logger
from vadflow.core.tracks import Array
from vadflow.methods.interface import PersistentScorer
from vadflow.pipeline.baseline_sample import BaselineSample
from vadflow.runtime.background_worker import NICENESS_INCREMENT
from vadflow.runtime.workers import BackgroundTask, TaskFinished
from vadflow.store.event_store import EventStore
from vadflow.training.model import Model


class BackgroundFitter:
    """Fits one stored sample at a time, which bounds the memory that many cameras need."""

    def __init__(self, model: Model, output_directory: Path) -> None:
        self._model, self._output_directory = model, output_directory
        self._running: tuple[str, BackgroundTask] | None = None
        self._results: dict[str, dict[str, Array] | TaskFinished] = {}

    def request_parameters(self, baseline_id: str, scene: str) -> dict[str, Array] | None:
        """Return the parameters of the baseline's finished fit, or start one if none is running.

        Raises `ChildProcessError` if its fit has failed.
        """
        self._collect_result()
        result = self._results.pop(baseline_id, None)
        if isinstance(result, TaskFinished):
            raise ChildProcessError(result.error)
        if result is None and self._running is None:
            logger.debug("Refitting the baseline of %s.", scene)
            arguments = self._model, self._output_directory, baseline_id, scene
            self._running = baseline_id, BackgroundTask(_fit_stored_sample, arguments)
        return result

    def _collect_result(self) -> None:
        if self._running is None:
            return
        baseline_id, task = self._running
        result = task.poll_result()
        if result is not None:
            self._results[baseline_id], self._running = result, None


def _fit_stored_sample(
    model: Model, output_directory: Path, baseline_id: str, scene: str
) -> Iterator[dict[str, Array]]:
    os.nice(NICENESS_INCREMENT)
    store = EventStore(output_directory)
    with store.begin_read():
        sample = BaselineSample(store.baselines, baseline_id).load_footage(scene)
    scorer = model.create_scorer("cpu")
    scorer.fit_baseline(sample, is_verified_normal=False)
    assert isinstance(scorer.method_scorer, PersistentScorer)
    yield scorer.method_scorer.export_baseline()
