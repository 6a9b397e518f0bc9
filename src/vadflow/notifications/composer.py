"""Composing the text, fields and image of a queued message, from its events as they are now."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from vadflow.core.errors import logger
from vadflow.notifications import incidents, text
from vadflow.notifications.images import render_event_image, render_test_image
from vadflow.notifications.incidents import Incident, load_incidents
from vadflow.notifications.message import Message, build_fields, sanitize_text
from vadflow.operations.health import build_health_report
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.store.notifications import MessageKind, QueuedMessage

MAX_LISTED_INCIDENTS = 6
MAX_LISTED_PROBLEMS = 8
MAX_MISSING_VIDEO_SECONDS = 900
MIN_LISTED_EVENTS = 2  # In a summary, however many cameras have changed their state.


class MessageComposer:
    """Composes the messages of one history. `clock` returns the POSIX time."""

    def __init__(self, store: EventStore, clock: Callable[[], float]) -> None:
        self._store, self._clock = store, clock

    def log_missing_app_url(self) -> None:
        if not self._get_app_url():
            logger.info(
                "Notifications have no link yet. To get one, run `vadflow review %s` with "
                "--host 0.0.0.0 or --public-url URL.",
                self._store.output_directory,
            )

    def compose_message(self, queued: QueuedMessage) -> Message | None:
        """Return None if all that the message was about has been dismissed or merged."""
        loaded = load_incidents(self._store, queued.incidents + queued.held_incidents)
        held_numbers = set(queued.held_incidents)
        held = [item for item in loaded if item.number in held_numbers]
        items = [item for item in loaded if item.number not in held_numbers]
        if queued.kind == MessageKind.DIGEST:
            return self._compose_digest(queued, items)
        if not items:
            return self._compose_cooldown_message(held) if held else None
        if queued.kind == MessageKind.COOLDOWN:
            return self._compose_cooldown_message(items)
        if queued.kind == MessageKind.SUMMARY:
            return self._compose_summary(items)
        return self._compose_incident_message(queued.kind, items[0], held)

    def _compose_incident_message(
        self, kind: MessageKind, incident: Incident, held: Sequence[Incident]
    ) -> Message:
        fields = self._describe_incident(incident)
        lines = [*text.format_incident_lines(incident), fields["url"]]
        if held:
            lines.append(text.format_held_count(held))
        return Message(
            text.format_title(incident),
            "\n".join(filter(None, lines)),
            build_fields(kind, **fields, count=1, held_count=len(held), events=[fields]),
            render_event_image(self._store, [incident.event]),
        )

    def _compose_cooldown_message(self, items: Sequence[Incident]) -> Message:
        title = f"{text.format_camera(items[0])}: {text.format_count(len(items), 'more event')}"
        lines = [text.format_held_count(items)]
        message = self._compose_list(MessageKind.COOLDOWN, title, lines, _sort_by_priority(items))
        fields = {"camera": items[0].event.camera, "held_count": len(items)}
        return replace(message, fields={**message.fields, **fields})

    def _compose_summary(self, items: Sequence[Incident]) -> Message:
        title = text.format_count(len(items), "earlier event")
        lines = [f"{text.format_camera_counts(items)}.", "The latest:"]
        ordered = sorted(items, key=lambda item: item.event_time, reverse=True)
        # Other events must not push a camera's state off the list.
        states = _select_latest_states(ordered)
        others = [item for item in ordered if not incidents.is_camera_state(item.main_item)]
        listed = states + others[: max(MAX_LISTED_INCIDENTS - len(states), MIN_LISTED_EVENTS)]
        listed.sort(key=lambda item: item.event_time, reverse=True)
        return self._compose_list(MessageKind.SUMMARY, title, lines, listed, len(items))

    def _compose_digest(self, queued: QueuedMessage, items: Sequence[Incident]) -> Message:
        changes = [item for item in items if incidents.is_connectivity_change(item.main_item)]
        events = [item for item in items if not incidents.is_connectivity_change(item.main_item)]
        problems = text.format_outages(changes) + self._list_health_problems(queued)
        period = f"since {text.format_timestamp(queued.period_start_time)}"
        if events:
            title = text.format_count(len(events), "event")
            lines = [f"{title} {period}. {text.format_camera_counts(events)}."]
        elif problems:
            title = f"no events, but {text.format_count(len(problems), 'problem')}"
            lines = [f"No events {period}, but some may have been missed:"]
        else:
            title, lines = "all quiet", [f"All was quiet {period}."]
        lines += [*problems[:MAX_LISTED_PROBLEMS], text.format_scored_video(queued.scored_seconds)]
        message = self._compose_list(
            MessageKind.DIGEST, f"Daily digest: {title}", lines, _sort_by_priority(events)
        )
        return replace(message, fields={**message.fields, "problems": problems})

    def _compose_list(
        self,
        kind: MessageKind,
        title: str,
        lines: Sequence[str],
        items: Sequence[Incident],
        total_count: int | None = None,
    ) -> Message:
        """List the first of `items` after `lines`. With `total_count`, all of them are listed."""
        listed = items if total_count else items[:MAX_LISTED_INCIDENTS]
        count, app_url = total_count or len(items), self._get_app_url()
        events = [self._describe_incident(item) for item in listed]
        body = list(lines)
        for position, (item, fields) in enumerate(zip(listed, events, strict=True), start=1):
            body += [f"{position}. {text.format_list_entry(item)}", fields["url"]]
        if count > len(listed):
            body += [f"And {count - len(listed):,} more.", app_url]
        url = events[0]["url"] if count == 1 else app_url
        return Message(
            title,
            "\n".join(filter(None, body)),
            build_fields(kind, url=url, count=count, events=events),
            render_event_image(self._store, [item.event for item in listed]),
        )

    def _describe_incident(self, incident: Incident) -> dict[str, Any]:
        event, app_url = incident.event, self._get_app_url()
        return {
            "id": event.id,
            "camera": event.camera,
            "label": event.label,
            "labels": incident.labels,
            "why": event.why,
            "objects": incident.objects,
            "score": round(event.score, 4),
            "time": event.time,
            "url": f"{app_url}?{urlencode({'event': event.id})}" if app_url else "",
        }

    def _list_health_problems(self, digest: QueuedMessage) -> list[str]:
        # The digest itself is undelivered at this point.
        report = build_health_report(self._store, self._clock(), check_deliveries=False)
        problems = [sanitize_text(problem, text.MAX_REASON_LENGTH) for problem in report.problems]
        # A stream has no offline event for the time in which the watch was not running.
        period_seconds = digest.create_time - digest.period_start_time
        for camera in report.cameras:
            missing_seconds = period_seconds - digest.scored_seconds.get(camera.name, 0)
            if camera.is_live and missing_seconds > MAX_MISSING_VIDEO_SECONDS:
                problems.append(text.format_missing_video(camera.name, missing_seconds))
        return problems

    def _get_app_url(self) -> str:
        return self._store.metadata.get_value(MetadataKey.APP_URL) or ""


def compose_test_message() -> Message:
    body = "Notifications work. An event's message has its snapshot in place of this image."
    return Message("vadflow: test", body, build_fields(MessageKind.TEST), render_test_image())


def _sort_by_priority(items: Sequence[Incident]) -> list[Incident]:
    return sorted(items, key=lambda item: incidents.compute_priority(item.main_item), reverse=True)


def _select_latest_states(items: Sequence[Incident]) -> list[Incident]:
    """Return each camera's first incident of each state, given `items` from the latest."""
    states: dict[tuple[str, str], Incident] = {}
    for item in items:
        if incidents.is_camera_state(item.main_item):
            states.setdefault((item.event.camera, item.event.label), item)
    return list(states.values())
