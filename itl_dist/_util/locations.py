"""Local paths and fsspec URLs: opening them, naming them safely, and explaining their failures."""

import errno
import os
import re
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from itl_dist._util.errors import InputError, ItlError, StoreError

Location = str | os.PathLike[str]
T = TypeVar("T")

PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)
"""Seconds between the attempts of `retried`."""

_EXTRAS = {"gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_CLIENTS = {"aiobotocore", "aiohttp", "azure", "botocore", "fsspec", "gcsfs", "google", "s3fs"}
# A name alone before the @ is a container or an account, except over HTTP, where it is a token.
_PASSWORD = re.compile(
    r"(?<=://)[^/:@\s]*:(?!\d+(?:/|$))\S*@|(?:(?<=http://)|(?<=https://))[^/\s]+@"
)
# In a glob, a question mark is not followed by key=value.
_QUERY = re.compile(r"(://[^\s?]*)\?[\w&-]+=\S*")

_answered: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def redact(location: Location) -> str:
    """The location, or a text that mentions some, with no password, token or signature."""
    return _QUERY.sub(r"\1?***", _PASSWORD.sub("***@", os.fspath(location)))


def refuse_credentials(location: Location) -> str:
    """The location as text, unless it may hold a secret, which logs and models would record."""
    text = os.fspath(location)
    if redact(text) != text:
        raise InputError(
            f"{redact(text)}: a URL cannot hold credentials or a query: "
            "give them in the environment, as in AWS_ACCESS_KEY_ID"
        )
    return text


def filesystem(location: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a location, which caches no listing, and the absolute path in it."""
    text = refuse_credentials(location)
    if not text:
        raise InputError("the path is empty")
    protocol = _protocol(text)
    if protocol is None:
        local = LocalFileSystem()
        return local, local._strip_protocol(text)
    try:
        fs, path = fsspec.core.url_to_fs(text, **_options(protocol))
    except ImportError as error:
        extra = _EXTRAS.get(protocol)
        advice = f"install itl-dist with its extra [{extra}]" if extra else str(error)
        raise InputError(f"{text}: {protocol}:// needs another package: {advice}") from None
    except ValueError as error:
        raise InputError(f"{text}: {_line(error)}") from None
    return fs, path.rstrip("/") or path


def is_local(fs: fsspec.AbstractFileSystem) -> bool:
    """Whether the paths of a file system are this machine's own."""
    return isinstance(fs, LocalFileSystem)


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turn a failure of the storage behind ``location`` into a `StoreError` of one line."""
    try:
        yield
    except Exception as error:
        if not _from_storage(error):
            raise
        text = os.fspath(location)
        raise StoreError(redact(f"{text}: {_reason(error, text)}")) from None


def retried(action: Callable[[], T]) -> T:
    """The result of an action that is safe to repeat, despite a short outage of its storage."""
    for pause in PAUSES:
        try:
            return action()
        except Exception as error:
            if not _transient(error):
                raise
        time.sleep(pause)
    return action()


def with_retries(fs: fsspec.AbstractFileSystem, action: Callable[[], T]) -> T:
    """As `retried` once the file system has answered, so that a wrong endpoint fails at once."""
    result = retried(action) if id(fs) in _answered else action()
    _answered[id(fs)] = fs
    return result


def _protocol(text: str) -> str | None:
    match = re.match(r"([\w+:]+?)://", text)
    return match[1] if match else None


def _options(protocol: str) -> dict[str, Any]:
    if protocol not in ("s3", "s3a"):
        return {"use_listings_cache": False} if protocol in _EXTRAS else {}
    # botocore's default attempts take about 15 seconds to give up on a closed port.
    retries = {"mode": "standard", "total_max_attempts": 3}
    config = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"retries": retries}
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    return {"use_listings_cache": False, "config_kwargs": config}


def _from_storage(error: Exception) -> bool:
    if isinstance(error, ItlError | BrokenPipeError):
        return False
    if isinstance(error, ValueError) and str(error).startswith("Invalid endpoint"):
        return True  # botocore has no class for it.
    return isinstance(error, OSError) or type(error).__module__.split(".")[0] in _CLIENTS


def _unreachable(error: Exception) -> bool:
    names = " ".join(cls.__name__ for cls in type(error).__mro__)
    return bool(re.search("Connect|Timeout|HTTPClientError|Payload|IncompleteRead", names))


def _transient(error: Exception) -> bool:
    if not _from_storage(error):
        return False
    reply = getattr(error.__cause__ or error, "response", None)
    status = getattr(error, "status", None)
    if isinstance(reply, dict):
        status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    busy = getattr(error, "errno", None) in (errno.EBUSY, errno.EAGAIN, errno.ESTALE)
    return busy or status in (408, 429, 500, 502, 503, 504) or _unreachable(error)


def _reason(error: Exception, location: str) -> str:
    s3 = _protocol(location) in ("s3", "s3a")
    keys = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    if "Credentials" in type(error).__name__:
        return f"no credentials were found: {keys if s3 else _line(error)}"
    if isinstance(error, PermissionError):
        return f"access was refused ({_line(error)}): {keys}" if s3 else "permission denied"
    if isinstance(error, FileNotFoundError):
        return _absence(location) if s3 else "no such file or folder"
    if s3 and (_unreachable(error) or type(error) is ValueError):
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        cause = "not a URL" if type(error) is ValueError else type(error).__name__
        return f"cannot reach {endpoint or 'S3'} ({cause}): check AWS_ENDPOINT_URL"
    return _line(error)


def _absence(location: str) -> str:
    fs, path = filesystem(location)
    bucket = path.split("/")[0]
    try:
        fs.call_s3("head_bucket", Bucket=bucket)
    except FileNotFoundError:
        return f"the bucket {bucket!r} does not exist"
    except OSError:  # A key may read objects and yet have no right to ask about the bucket.
        pass
    return "no such file or folder"


def _line(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(str(text).split())
