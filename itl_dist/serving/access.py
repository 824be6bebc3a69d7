"""Access control: a bearer token, or without one, loopback only."""

import functools
import hmac
import ipaddress
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from itl_dist._util.errors import InputError
from itl_dist.serving.request import RequestError

TOKEN_VARIABLE = "ITL_SERVE_TOKEN"


def token_for(host: str) -> str | None:
    """The environment's token. Only a server on loopback may go without one."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host!r} is not a loopback address, so the server needs a token: "
            f"set {TOKEN_VARIABLE} to a long random secret, as from `openssl rand -hex 32`"
        )
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN_VARIABLE} must be printable ASCII, to fit in an HTTP header")
    return token or None


def is_loopback(host: str) -> bool:
    """Whether a host is localhost or a loopback address. No name is looked up: it could change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_access(headers: Mapping[str, str], token: str | None) -> None:
    """Refuse a request without the token or, if there is none, one for or from another site."""
    if token is not None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(), token.encode())
        if not matches or scheme.lower() != "bearer":
            raise RequestError("send the server's token, as in 'Authorization: Bearer TOKEN'", 401)
    # A web page can point its name at 127.0.0.1 (DNS rebinding), but cannot hide that name.
    elif not _names_loopback(headers.get("host", "localhost")):
        raise RequestError(
            f"without {TOKEN_VARIABLE}, the Host header must be localhost or a loopback address",
            403,
        )
    elif not _names_loopback(headers.get("origin", "localhost").rpartition("//")[2]):
        raise RequestError(f"without {TOKEN_VARIABLE}, other sites' pages are not answered", 403)


@functools.lru_cache(16)
def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
