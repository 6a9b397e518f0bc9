"""The address that the app listens on, and the URL at which other devices reach it."""

import ipaddress
import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from vadflow.core.errors import VadflowError

IpAddress = IPv4Address | IPv6Address

PUBLIC_URL_PATTERN = re.compile(
    r"https?://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d+)?(?:/(?!\.\.?(?:/|$))(?a:[\w.~-]+))*/*",
    re.IGNORECASE,
)
IPV4_ROUTE_TABLE_PATH = Path("/proc/net/route")
# A phone cannot reach the bridges of containers and virtual machines, nor most VPN interfaces.
VIRTUAL_INTERFACE_PREFIXES = tuple(
    "br- cni docker lxc lxd podman tailscale tun utun vboxnet veth virbr vmnet wg zt".split()
)


def resolve_host(host: str) -> IpAddress:
    """Return the address that the value of --host names, preferring IPv4."""
    name = host.strip().removeprefix("[").removesuffix("]")
    with suppress(ValueError):
        return ipaddress.ip_address(name)
    if re.fullmatch(r"[\w.-]+", name):
        with suppress(OSError, UnicodeError):
            entries = sorted(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM))
            return ipaddress.ip_address(entries[0][4][0])
    raise VadflowError(
        f"--host {host!r} is not an IP address or a known host name. Give an address of this "
        "computer, or 0.0.0.0 for all of them. The port goes in --port, and a URL in --public-url."
    )


def normalize_public_url(text: str) -> str:
    """Return the value of --public-url with a lowercase scheme and host, and a trailing slash."""
    if PUBLIC_URL_PATTERN.fullmatch(text.strip()):
        with suppress(ValueError):  # The port or the IPv6 address is invalid.
            url = urlsplit(text.strip())
            if url.port != 0 and url.hostname not in ("0.0.0.0", "::"):
                return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}/"
    # The value is not repeated, because it may contain a password.
    raise VadflowError(
        "--public-url must be the URL at which a browser reaches the app, such as "
        "https://home.example/cameras/. It starts with http:// or https://, and has no user, "
        "query or fragment. Its path may contain letters, digits and ._~-"
    )


def is_loopback_netloc(netloc: str) -> bool:
    """Return whether the host of `host[:port]` is localhost or a loopback address."""
    try:
        host = urlsplit(f"//{netloc}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def format_http_url(host: IpAddress | str, port: int) -> str:
    netloc = f"[{host}]:{port}" if isinstance(host, IPv6Address) else f"{host}:{port}"
    return f"http://{netloc}/"


def find_reachable_host(listen_address: IpAddress) -> IpAddress | str:
    """Return the address at which other devices most likely reach a listening socket.

    It only reads this computer's interfaces. If none has an address yet, return the host name.
    """
    if not listen_address.is_unspecified:
        return listen_address
    default_route_interfaces = _read_default_route_interfaces()

    def compute_sort_key(candidate: tuple[str, IpAddress]) -> tuple[bool, int, bool]:
        interface, address = candidate
        is_virtual = interface.startswith(VIRTUAL_INTERFACE_PREFIXES)
        return is_virtual, address.version, interface not in default_route_interfaces

    candidates = [
        (interface, address)
        for interface, address in _list_interface_addresses()
        if address.version <= listen_address.version  # A socket on `::` accepts IPv4 too.
        and not (address.is_loopback or address.is_link_local)
    ]
    return min(candidates, key=compute_sort_key)[1] if candidates else socket.gethostname()


def _list_interface_addresses() -> list[tuple[str, IpAddress]]:
    """Return the (interface name, address) pairs of the interfaces that are up."""
    active_interfaces = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    return [
        (interface, ipaddress.ip_address(entry.address))
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if interface in active_interfaces and entry.family in (socket.AF_INET, socket.AF_INET6)
    ]


def _read_default_route_interfaces() -> set[str]:
    """Return the interfaces with a default route, unlike a cameras' own network. Linux only."""
    try:
        routes = [line.split() for line in IPV4_ROUTE_TABLE_PATH.read_text().splitlines()]
    except OSError:
        return set()
    return {interface for interface, destination, *_ in routes if destination == "00000000"}
