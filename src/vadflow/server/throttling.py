"""Limits on password attempts, by client and in total."""

import ipaddress
import math
import time

from limits import RateLimitItem, parse, parse_many
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

CLIENT_LIMITS = parse_many("5 per minute; 30 per hour")
TOTAL_LIMIT = parse("200 per hour")
TOTAL_KEY = "total"
IPV6_CLIENT_PREFIX_LENGTH = 64  # One device can choose any address in its subnet.


class AttemptThrottle:
    """Counts attempts by the IP address of the connection. Threads may share it."""

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def acquire_attempt(self, address: str) -> int:
        """Count an attempt and return 0, or else return the seconds until one is allowed.

        An attempt counts before its password is checked, so concurrent ones cannot exceed a limit.
        """
        # The total comes last, so that a throttled client uses none of it.
        for limit, key in [*_list_client_limits(address), (TOTAL_LIMIT, TOTAL_KEY)]:
            if not self._limiter.hit(limit, key):
                reset_time = self._limiter.get_window_stats(limit, key).reset_time
                return max(math.ceil(reset_time - time.time()), 1)
        return 0

    def clear_attempts(self, address: str) -> None:
        for limit, key in _list_client_limits(address):
            self._limiter.clear(limit, key)


def _list_client_limits(address: str) -> list[tuple[RateLimitItem, str]]:
    return [(limit, _compute_client_key(address)) for limit in CLIENT_LIMITS]


def _compute_client_key(address: str) -> str:
    ip_address = ipaddress.ip_address(address)
    if isinstance(ip_address, ipaddress.IPv4Address):
        return address
    subnet = ipaddress.IPv6Network((int(ip_address), IPV6_CLIENT_PREFIX_LENGTH), strict=False)
    return str(ip_address.ipv4_mapped or subnet)
