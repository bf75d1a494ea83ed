"""Put the sink's name into its errors, and keep its secrets out of errors and logs."""

import json
import logging
import re
import threading
import traceback
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from dlt_sinks.errors import Fatal, SinkError
from dlt_sinks.values import dotted, encodable, printable_lines

_SHORTEST_SECRET = 6  # hiding anything shorter would garble ordinary words
_SECRET_NAME = re.compile(
    r"""
    passw(or)?d | passphrase | secret | jaas | user\.info | odbc_connect | oauthbearer\.config
    | (?<![a-z]) (pass|auth|sig) $
    | (pwd|token|cookie|credential|authorization|signature|(?<!ssl)key) s? (?![a-z])
      # What only describes a secret is none: ssl.key.location, token.endpoint.url.
      (?! .* [._-] (location|file|path|url|source|type|strategy|serializer) $ )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_URL_PARAMETER = re.compile(r'[?&;]([\w.-]+)=([^&;\s"]+)')
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")
_URL_LOGIN = re.compile(r"://([^/:@]*:.+)@")
_URL_END = re.compile(r"^https?://.+/([^/]{16,})/?$")


def is_secret_name(name: str) -> bool:
    """Whether a setting, a header or an address's parameter of this name holds a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)  # apiKeyLive
    return any(map(_SECRET_NAME.search, (name, words)))


def secret_parameters(text: str) -> list[str]:
    """Of the addresses in `text`, the values such as that of `?api_key=`."""
    parameters = _URL_PARAMETER.findall(text.partition("://")[2])
    return [value for name, value in parameters if is_secret_name(name)]


def secret_parts(value: object, whole: bool = True) -> Iterator[str]:
    """All of a secret option; of a table of settings, the entries that are named like secrets."""
    if isinstance(value, Mapping):
        for name, item in dotted(value):
            yield from secret_parts(item, whole=is_secret_name(name))
    elif isinstance(value, str):
        yield from [value] if whole else []
        yield from _URL_PASSWORD.findall(value)
        yield from secret_parameters(value)


def logins(value: object) -> Iterator[str]:
    """The `user:password` of an address, as written and as a header carries it."""
    for login in _URL_LOGIN.findall(value) if isinstance(value, str) else ():
        yield f"{login}@"  # with the user, even a short password can be hidden
        yield b64encode(encodable(unquote(login)).encode()).decode()


class Secrets:
    def __init__(self, values: Iterable[str] = (), shortest: int = _SHORTEST_SECRET) -> None:
        texts = {text for value in values for text in _spellings(value.strip())}
        self._texts = sorted((t for t in texts if len(t) >= shortest), key=len)[::-1]

    def hide(self, text: str) -> str:
        for secret in self._texts:
            text = text.replace(secret, "***")
        return text

    def show_in(self, error: BaseException) -> bool:
        """Also in a context that is suppressed, which an error tracker may still read."""
        waiting, seen = [error], set()
        texts = traceback.format_exception(error)
        while waiting:
            seen.add(id(link := waiting.pop()))
            texts += [*traceback.format_exception_only(link), repr(link), repr(vars(link))]
            waiting += [e for e in (link.__cause__, link.__context__) if e and id(e) not in seen]
        return any(self.hide(text) != text for text in texts)


def _spellings(secret: str) -> Iterator[str]:
    """As libraries and servers quote it. Of a secret address, they may quote only the end."""
    for text in {secret, unquote(secret), *_URL_END.findall(secret)}:
        data = encodable(text).encode()
        yield from (text, quote(data), quote(data, safe=""), quote_plus(data))
        yield from (repr(text)[1:-1], repr(data)[2:-1], json.dumps(text)[1:-1])


class _LogGuard:
    """Hides the secrets of the sinks at work in every log record. httpx logs whole addresses.

    A filter would have to be on each SDK's logger or on each handler, and we know neither.
    """

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._active: list[Secrets] = []
        self._make: Any = None

    @contextmanager
    def hiding(self, secrets: Secrets) -> Iterator[None]:
        with self._turn:
            if self._make is None:
                self._make = logging.getLogRecordFactory()
                logging.setLogRecordFactory(self._record)
            self._active.append(secrets)
        try:
            yield
        finally:
            with self._turn:
                self._active.remove(secrets)
                # If another factory has wrapped ours since, ours stays, and does nothing.
                if not self._active and logging.getLogRecordFactory() == self._record:
                    logging.setLogRecordFactory(self._make)
                    self._make = None

    def _record(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record: logging.LogRecord = (self._make or logging.LogRecord)(*args, **kwargs)
        for secrets in list(self._active):
            with suppress(Exception):  # a malformed message is for its handler to report
                if (hidden := secrets.hide(text := record.getMessage())) != text:
                    record.msg, record.args = hidden, ()
            if record.exc_info and (error := record.exc_info[1]) and secrets.show_in(error):
                record.exc_info = None
                record.exc_text = "".join(traceback.format_exception(error))
            record.exc_text = record.exc_text and secrets.hide(record.exc_text)
        return record


_LOGS = _LogGuard()


@contextmanager
def explained(subject: str, secrets: Secrets | None = None) -> Iterator[None]:
    """Let only a `SinkError` out, its message led by `subject`, and `secrets` into no log."""
    try:
        with _LOGS.hiding(secrets) if secrets else nullcontext():
            yield
    except Exception as error:
        leaks = secrets and secrets.show_in(error)
        if isinstance(error, SinkError):
            failure = error
        else:
            failure = Fatal(f"{type(error).__name__}: {error}")
            failure.__cause__ = error
        message = f"{subject}: {failure}"
        if secrets:
            # Messages quote names and values, which come from data.
            message = printable_lines(secrets.hide(message))
        failure.args = (message,)
        try:
            raise failure
        finally:
            # dlt stores the whole chain in its trace, and `raise` itself sets the context.
            if leaks:
                failure.__cause__ = failure.__context__ = None
