"""Put the sink's name into its errors, and keep its secrets out."""

import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from dlt_sinks.errors import Fatal, SinkError
from dlt_sinks.values import dotted

_SHORTEST_SECRET = 6  # hiding anything shorter would garble ordinary words
_SECRET_NAME = re.compile(r"password|passphrase|secret|token$|key\.pem|jaas|user\.info", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")


def secret_parts(value: object, whole: bool = True) -> Iterator[str]:
    """All of a secret option; of a table of settings, the entries that are named like secrets."""
    if isinstance(value, Mapping):
        for name, item in dotted(value):
            yield from secret_parts(item, whole=bool(_SECRET_NAME.search(name)))
    elif isinstance(value, str):
        yield from [value] if whole else []
        yield from _URL_PASSWORD.findall(value)


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        texts = {value.strip() for value in values}
        self._texts = sorted((t for t in texts if len(t) >= _SHORTEST_SECRET), key=len)[::-1]

    def hide(self, text: str) -> str:
        for secret in self._texts:
            text = text.replace(secret, "***")
        return text


@contextmanager
def explained(subject: str, secrets: Secrets | None = None) -> Iterator[None]:
    """Let only a `SinkError` out, its message led by `subject`."""
    try:
        yield
    except Exception as error:
        hide = (secrets or Secrets()).hide
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, SinkError):
            failure = error
        else:
            failure = Fatal(f"{type(error).__name__}: {error}")
            failure.__cause__ = error
        failure.args = (hide(f"{subject}: {failure}"),)
        try:
            raise failure
        finally:
            # dlt stores the whole chain in its trace, and `raise` itself sets the context.
            if hide(trace) != trace:
                failure.__cause__ = failure.__context__ = None
