"""Combining the messages that have accumulated in a target's queue during an outage."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vadflow.notifications.recency import MAX_RECENT_SECONDS
from vadflow.store.notifications import MessageKind, QueuedMessage


class Batch(NamedTuple):
    """One message to send, which replaces the queued messages with `numbers`."""

    numbers: list[int]
    message: QueuedMessage


def combine_messages(queue: Mapping[int, QueuedMessage], now: float) -> list[Batch]:
    """Return one summary for the old messages, one digest for all digests, and each recent one."""
    groups: dict[MessageKind | int, list[int]] = defaultdict(list)
    for number, message in queue.items():
        if message.kind == MessageKind.DIGEST:
            groups[MessageKind.DIGEST].append(number)
        elif now - message.create_time > MAX_RECENT_SECONDS:
            groups[MessageKind.SUMMARY].append(number)
        else:
            groups[number].append(number)
    return [
        Batch(numbers, _merge_messages([queue[number] for number in numbers]))
        for numbers in groups.values()
    ]


def _merge_messages(messages: Sequence[QueuedMessage]) -> QueuedMessage:
    first, last = messages[0], messages[-1]
    if len(messages) == 1:
        return first
    scored_seconds: dict[str, float] = defaultdict(float)
    for message in messages:
        for camera, seconds in message.scored_seconds.items():
            scored_seconds[camera] += seconds
    return QueuedMessage(
        MessageKind.DIGEST if first.kind == MessageKind.DIGEST else MessageKind.SUMMARY,
        last.create_time,
        [number for item in messages for number in item.held_incidents + item.incidents],
        period_start_time=first.period_start_time,
        scored_seconds=scored_seconds,
    )
