"""Local paths and fsspec URLs: opening them, naming them safely, and explaining their failures."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from itl_dist._util.errors import InputError, ItlError, StoreError

Location = str | os.PathLike[str]

CATALOG_SCHEME = "iceberg://"
"""How the name of a table in an Iceberg catalog starts. It names no file system."""

ATTEMPTS = 6
"""How often a request is sent. With pauses that double, that waits out about 15 s of outage."""

_EXTRAS = {"gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_CLIENTS = {"aiobotocore", "aiohttp", "azure", "botocore", "fsspec", "gcsfs", "google", "s3fs"}
# A name alone before the @ is a container or an account, except over HTTP, where it is a token.
_PASSWORD = re.compile(
    r"(?<=://)[^/:@\s]*:(?!\d+(?:/|$))\S*@|(?:(?<=http://)|(?<=https://))[^/\s]+@"
)
# In a glob, a question mark is not followed by key=value.
_QUERY = re.compile(r"(://[^\s?]*)\?[\w&-]+=\S*")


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
        raise InputError(f"{text}: {_one_line(error)}") from None
    return fs, path.rstrip("/") or path


def is_local(fs: fsspec.AbstractFileSystem) -> bool:
    """Whether the paths of a file system are on this machine."""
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


def _protocol(text: str) -> str | None:
    match = re.match(r"([\w+:]+?)://", text)
    return match[1] if match else None


def _options(protocol: str) -> dict[str, Any]:
    if protocol in ("http", "https"):
        return {"get_client": _http_client}
    if protocol not in ("s3", "s3a"):  # gcsfs and adlfs retry by default.
        return {"use_listings_cache": False} if protocol in _EXTRAS else {}
    retries = {"mode": "standard", "total_max_attempts": ATTEMPTS}
    config = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"retries": retries}
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    return {"use_listings_cache": False, "config_kwargs": config}


async def _http_client(**options: Any) -> Any:
    import aiohttp  # Only HTTP needs these, and they are slow to import.
    from aiohttp_retry import ExponentialRetry, RetryClient

    retries = ExponentialRetry(
        ATTEMPTS,
        start_timeout=0.25,
        statuses={429, 500, 502, 503, 504},
        exceptions={aiohttp.ServerConnectionError, aiohttp.ClientOSError},
        retry_all_server_errors=False,  # Some servers answer every HEAD with 501.
    )
    return RetryClient(retry_options=retries, **options)


def _from_storage(error: Exception) -> bool:
    if isinstance(error, ItlError | BrokenPipeError):
        return False
    if isinstance(error, ValueError) and str(error).startswith("Invalid endpoint"):
        return True  # botocore has no class for it.
    return isinstance(error, OSError) or type(error).__module__.split(".")[0] in _CLIENTS


def _reason(error: Exception, location: str) -> str:
    if _protocol(location) in ("s3", "s3a"):
        return _s3_reason(error, location)
    if isinstance(error, PermissionError):
        return "permission denied"
    return "no such file or folder" if isinstance(error, FileNotFoundError) else _one_line(error)


def _s3_reason(error: Exception, location: str) -> str:
    from botocore import exceptions as boto  # Only S3 needs it, and it is slow to import.

    keys = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or "S3"
    match error:
        case boto.NoCredentialsError() | boto.PartialCredentialsError():
            return f"no credentials were found: {keys}"
        case PermissionError():
            return f"access was refused ({_one_line(error)}): {keys}"
        case FileNotFoundError():
            return _not_found_reason(location)
        case boto.ConnectionError() | boto.HTTPClientError() | ConnectionError() | TimeoutError():
            return f"cannot reach {endpoint} ({type(error).__name__}): check AWS_ENDPOINT_URL"
        case ValueError() if type(error) is ValueError:
            return f"cannot reach {endpoint} (not a URL): check AWS_ENDPOINT_URL"
    return _one_line(error)


def _not_found_reason(location: str) -> str:
    fs, path = filesystem(location)
    bucket = path.split("/")[0]
    try:
        fs.call_s3("head_bucket", Bucket=bucket)
    except FileNotFoundError:
        return f"the bucket {bucket!r} does not exist"
    except OSError:  # A key may read objects and yet have no right to ask about the bucket.
        pass
    return "no such file or folder"


def _one_line(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(str(text).split())
