"""`AirtableEmulator`, which combines the HTTP API, a person's actions and the settings."""

import time
from collections.abc import Hashable
from typing import Any

from dlt_sinks.testing import Emulator, Fault, Refuse, Request, Response
from dlt_sinks_airtable.emulator import errors
from dlt_sinks_airtable.emulator.app import App
from dlt_sinks_airtable.emulator.faults import THROTTLED
from dlt_sinks_airtable.emulator.gateway import Gateway, base_id
from dlt_sinks_airtable.emulator.model import Base
from dlt_sinks_airtable.emulator.settings import Settings


class AirtableEmulator(Emulator, App, Settings):
    """Airtable on 127.0.0.1, for the real SDK to talk to.

        with AirtableEmulator() as airtable:
            base = airtable.add_base()
            airtable.add_table(base, "Tasks", {"Name": "singleLineText"})
            api = Api(airtable.token, endpoint_url=airtable.url)
            ...
            assert airtable.rows(base, "Tasks") == [{"Name": "Write docs"}]

    `requests_per_second` applies to each base. Airtable's own figure is 5.

    See `App` for what a person can do and see, `Settings` for limits and quirks, and `Emulator`
    for the request log and faults.
    """

    def __init__(
        self,
        token: str = "patEmulated.secret",
        latency: float = 0.0,
        requests_per_second: float | None = None,
        read_lag: float = 0.0,
    ) -> None:
        bases: dict[str, Base] = {}
        Emulator.__init__(self, latency=latency, requests_per_second=requests_per_second)
        App.__init__(self, bases, self, self.lock)
        Settings.__init__(self, read_lag=read_lag)
        self.token = token
        self._gateway = Gateway(bases, self)
        self._locked_at: dict[Hashable, float] = {}

    @property
    def options(self) -> dict[str, Any]:
        """The options that point an Airtable sink here."""
        return {"base_url": self.url, "token": self.token}

    def handle(self, request: Request) -> Response:
        try:
            return Response(200, self._gateway.dispatch(request, self.token))
        except errors.ApiError as error:
            return error.refusal.play(self, request)

    def error_body(self, refusal: Refuse, request: Request) -> dict[str, Any]:
        return errors.body(refusal)

    def is_write(self, request: Request) -> bool:
        return request.method != "GET" and not request.path.endswith("/listRecords")

    def rate_key(self, request: Request) -> Hashable:
        return base_id(request)

    def limit_rate(self, request: Request) -> Fault | None:
        base, now = self.rate_key(request), time.monotonic()
        if base in self._locked_at and now < self._locked_at[base] + self.lockout:
            return THROTTLED
        if super().limit_rate(request) is None:
            return None
        self._locked_at[base] = now
        return THROTTLED
