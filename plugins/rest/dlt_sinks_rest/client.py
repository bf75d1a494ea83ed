"""dlt's `RESTClient`, on a session that repeats no request and stays on `base_url`'s host."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from dlt.sources.helpers.rest_client.client import RESTClient
from dlt.sources.helpers.rest_client.detector import PaginatorFactory
from dlt.sources.helpers.rest_client.paginators import OffsetPaginator
from dlt.sources.rest_api.config_setup import create_paginator

from dlt_sinks import ConfigError, Fatal, Requests, Retry
from dlt_sinks.http import transport_error
from dlt_sinks.values import as_json, as_text, dotted
from dlt_sinks_rest.auth import ClientCredentials, is_web_address, make_auth
from dlt_sinks_rest.config import Listing, Request, RestOptions, Rule
from dlt_sinks_rest.replies import Reply, values_at
from dlt_sinks_rest.templates import Values, filled, filled_header, filled_path

Classifier = Callable[[Reply], bool]
"""Judges an answer that no rule fits. It may raise, or return True to accept any status."""


class Call(NamedTuple):
    """A request with its values filled in."""

    method: Any
    path: str
    params: dict[str, Any]
    headers: dict[str, str]
    body: Any

    @classmethod
    def of(cls, request: Request, values: Values) -> "Call":
        params = {
            name: list(map(as_text, value)) if isinstance(value, list) else as_text(value)
            for name, value in filled(request.params, values).items()
        }
        headers = {name: filled_header(text, values) for name, text in request.headers.items()}
        path = filled_path(request.path, values)
        return cls(request.method, path, params, headers, filled(request.body, values))


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or {"https": 443}.get(parts.scheme, 80)


class _Session(requests.Session):
    """A session that refuses any request to another origin, such as a redirect or a next page."""

    def __init__(self, base_url: str) -> None:
        super().__init__()
        self._origin = origin(base_url)

    def send(self, request: Any, **settings: Any) -> Any:
        if (other := origin(request.url)) != self._origin:
            raise Fatal(
                "the service leads to {}://{}:{}, and credentials go only to `base_url`'s host. "
                "If that is the right one, put it in `base_url`.".format(*other)
            )
        return super().send(request, **settings)


class Client:
    """Sends paced, authenticated requests to `base_url`. A sink's tables and workers share one."""

    def __init__(self, options: RestOptions, base_url: str | None, timeout: float, pace: Requests):
        if not (base_url and is_web_address(base_url)):
            raise ConfigError("it needs `base_url`, such as https://api.example.com/v1/.")
        for name, value in (options.headers or {}).items():
            if not f"{name}{value}".isascii():
                raise ConfigError(
                    f"{name!r} in `headers` is not ASCII. Encode it as the service says."
                )
        self.base_url = base_url
        self._auth = make_auth(options.auth, timeout)
        self._session = _Session(base_url)
        self._rest = RESTClient(base_url, options.headers, self._auth, session=self._session)
        self._timeout, self._requests = timeout, pace
        self._refused: set[str] = set()

    def close(self) -> None:
        self._session.close()

    def write(self, call: Call, rules: Sequence[Rule], classify: Classifier) -> Reply:
        return self._requests.write(lambda: self._check(self._send(call, False), rules, classify))

    def read(self, call: Call, rules: Sequence[Rule], classify: Classifier | None = None) -> Reply:
        return self._requests.read(lambda: self._check(self._send(call, True), rules, classify))

    def pages(self, listing: Listing, call: Call, rules: Sequence[Rule]) -> Iterator[list[Any]]:
        """Yield each page's items. A page that fails is asked for again by itself."""
        paginator, selector = deepcopy(create_paginator(listing.paginator)), listing.data_selector
        assert paginator
        url = self.url(call._replace(params={}))
        request = requests.Request(
            call.method, url, params=dict(call.params), json=deepcopy(call.body)
        )
        paginator.init_request(request)
        for number in range(10**9):
            reply = self.read(
                Call(call.method, request.url, request.params, call.headers, request.json), rules
            )
            if not isinstance(reply.data, dict | list):
                raise ConfigError(
                    f"{reply.source} answered with no JSON. Check the `path` of `list`."
                )
            selector = selector or self._rest.detect_data_selector(reply.response)
            yield (items := _items(reply, selector))
            if isinstance(paginator, OffsetPaginator) and items:
                paginator.value_step = len(items)  # a server may give fewer than `limit`
            try:
                paginator.update_state(reply.response, items)
                paginator.update_request(request)
            except ValueError as error:
                raise ConfigError(f"the `paginator` does not fit {reply.source}: {error}") from None
            if not paginator.has_next_page:
                return _check_no_page_missed(reply, items, paginator) if number == 0 else None
        return None

    def url(self, call: Call) -> str:
        is_whole = call.path.startswith(("http://", "https://"))
        url = f"{self.base_url.rstrip('/')}/{call.path.lstrip('/')}" if call.path else self.base_url
        return str(
            requests.Request("GET", call.path if is_whole else url, params=call.params)
            .prepare()
            .url
        )

    def hide(self, text: str) -> str:
        """Mask the OAuth tokens in a text. The service issued them, so the core lacks them."""
        tokens = self._auth.tokens if isinstance(self._auth, ClientCredentials) else {}
        for name in tokens.keys() - {"expires_at"}:
            text = text.replace(tokens[name], "***")
        return text

    def _send(self, call: Call, redirects: bool) -> Reply:
        body = None if call.body is None else as_json(call.body).encode()
        headers = {**({"Content-Type": "application/json"} if body else {}), **call.headers}
        try:
            response = self._rest.request(
                self.url(call),
                call.method,
                headers=headers,
                data=body,
                timeout=self._timeout,
                allow_redirects=redirects,
            )
        except requests.exceptions.InvalidHeader:  # its text quotes the value
            raise ConfigError(
                "a value in `headers` or `auth` has a line break. Copy it again."
            ) from None
        except requests.RequestException as error:
            raise transport_error(error) from error
        return Reply(response, self.hide)

    def _check(self, reply: Reply, rules: Sequence[Rule], classify: Classifier | None) -> Reply:
        if isinstance(self._auth, ClientCredentials):
            self._renew_if_refused(self._auth, reply)
        if classify and not reply.rule_error(rules) and classify(reply):
            return reply
        if error := reply.error(rules):
            raise error
        return reply

    def _renew_if_refused(self, auth: ClientCredentials, reply: Reply) -> None:
        """After a 401, expire the token and raise `Retry`, since it may have been revoked early.

        If the new token is refused too, that 401 is left to stop the run.
        """
        header = str(reply.response.request.headers.get("Authorization"))
        if reply.status != 401:
            self._refused.clear()
        elif self._refused <= {header}:
            self._refused.add(header)
            auth.expire(header)
            raise Retry(0, "the access token was refused")


def _items(reply: Reply, selector: str) -> list[Any]:
    found = values_at(selector, reply.data)
    if not found and selector.rstrip("[*]") == selector and not _has_null(reply.data, selector):
        raise ConfigError(
            f"{reply.source} answered with nothing at {selector!r}. Set `data_selector`."
        )
    return found[0] if len(found) == 1 and isinstance(found[0], list) else found


def _has_null(data: Any, selector: str) -> bool:
    return isinstance(data, dict) and selector in data


def _check_no_page_missed(reply: Reply, items: list[Any], paginator: Any) -> None:
    """Raise if the paginator stopped at the first page, though the reply points to a next one."""
    path = getattr(paginator, "cursor_path", None)
    if path and isinstance(reply.data, dict) and not path.find(reply.data):
        for name, value in dotted(reply.data):
            if value and re.search(r"(?i)next|after", name):
                raise ConfigError(
                    f"{reply.source} has a next page, which `cursor_path` misses, so its records "
                    f"would be made twice. Its cursor may be at {name!r}."
                )
    guess, score = PaginatorFactory().create_paginator(reply.response)
    if items and guess and score == 1 and not hasattr(paginator, "current_value"):
        guess.update_state(reply.response, items)
        if guess.has_next_page and not hasattr(guess, "current_value"):
            raise ConfigError(
                f"{reply.source} has a next page, which the `paginator` does not follow, so its "
                f"records would be made twice. It looks like a {type(guess).__name__}."
            )
