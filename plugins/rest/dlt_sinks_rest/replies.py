"""Read a reply: values by JSON path, and the error that says what happens next."""

import json
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import urlsplit

from dlt.common import jsonpath
from requests import Response

from dlt_sinks import Fatal, Rejected, Retry, SinkError, Uncertain
from dlt_sinks.http import retry_after, status_error
from dlt_sinks.values import as_text
from dlt_sinks_rest.config import Rule

_LONGEST_DETAIL = 300
_EMPTY: tuple[Any, ...] = ("", [], {}, False)
_ADVICE = {
    401: "Check `auth`.",
    403: "Check what `auth` may do. If this means a quota, add a rule to `errors` that retries.",
    404: "Check `base_url` and the request's `path`.",
    405: "Check the request's `method`.",
}
_compiled = lru_cache(maxsize=256)(jsonpath.compile_path)


class Missing(Fatal):
    """The answer says that a record, or a whole collection, does not exist."""


_ERRORS: dict[str, Callable[[str], SinkError]] = {
    "reject": Rejected,
    "uncertain": Uncertain,
    "fatal": Fatal,
    "missing": Missing,
}


def values_at(paths: str | Iterable[str] | None, data: Any) -> list[Any]:
    """Return every value at these JSON paths that is not null."""
    found = []
    for path in [paths] if isinstance(paths, str) else paths or ():
        if path == "$" or path.isidentifier():  # the library takes twenty times as long
            found.append(
                data if path == "$" else data.get(path) if isinstance(data, dict) else None
            )
        else:
            found += [match.value for match in _compiled(path).find(data)]
    return [value for value in found if value is not None]


def text_at(path: str | None, data: Any) -> str | None:
    return next(map(as_text, values_at(path, data)), None)


class Reply:
    """An answer. `hide` takes the tokens that the service has issued out of its text."""

    def __init__(self, response: Response, hide: Callable[[str], str]) -> None:
        self.response = response
        self.status = response.status_code
        self._hide = hide

    @cached_property
    def data(self) -> Any:
        """Its JSON, or `None` if it has none."""
        try:
            return json.loads(self.response.content, parse_float=Decimal)
        except (ValueError, RecursionError):
            return None

    @property
    def source(self) -> str:
        request = self.response.request
        return f"{request.method} {urlsplit(str(request.url)).path}"

    def detail(self, path: str | None = None, data: Any = None) -> str:
        """Return the text at a path, or else the start of the whole answer."""
        text = text_at(path, self.data if data is None else data) or self.response.text
        return self._hide(" ".join(text.split()))[:_LONGEST_DETAIL]

    def error(self, rules: Sequence[Rule]) -> SinkError | None:
        """Return what the first rule that fits says, or else what the status says."""
        if error := self.rule_error(rules):
            return error
        if 200 <= self.status < 300:
            return None
        if self.status == 410:
            return Missing(f"{self.source} answered 410. {_ADVICE[404]}")
        advice = _ADVICE.get(self.status, "If that concerns one row, add a rule to `errors`.")
        if self.response.is_redirect:
            place = urlsplit(self.response.headers["location"])._replace(query="").geturl()
            advice = f"It leads to {place}. If that is right, put it in `base_url` and `path`."
        advice = f"{advice} It said: {self.detail()}" if self.response.content else advice
        return status_error(self.status, self.response.headers, self.source, self.detail(), advice)

    def rule_error(self, rules: Sequence[Rule], item: Any = None) -> SinkError | None:
        """Return the error from the first rule that fits the answer, or one `item` of it."""
        if not (rule := next((rule for rule in rules if self._fits(rule, item)), None)):
            return None
        reason = f"{self.source} answered {self.status}: {self.detail(rule.reason, item)}"
        if rule.then == "retry":
            return Retry(retry_after(self.response.headers) or rule.after, reason)
        return _ERRORS[rule.then](reason)

    def _fits(self, rule: Rule, item: Any) -> bool:
        def is_among(found: Iterable[Any], wanted: Sequence[Any]) -> bool:
            texts = [*map(as_text, wanted)]
            return any(
                as_text(one) in texts or ("*" in texts and one not in _EMPTY) for one in found
            )

        headers = self.response.headers
        return (
            (not rule.status or self.status in rule.status)
            and all(n in headers and is_among([headers[n]], one) for n, one in rule.header.items())
            and (item is None or bool(rule.body))
            and all(
                is_among(values_at(path, self.data if item is None else item), wanted)
                for path, wanted in rule.body.items()
            )
        )
