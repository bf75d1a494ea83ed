"""Faults peculiar to Slack."""

from dataclasses import dataclass

from dlt_sinks.testing import Emulator, Fault, Request, Response
from dlt_sinks_slack.emulator.errors import ApiError


@dataclass(frozen=True)
class NotOk(Fault):
    """Answer with any error code, having applied the request or not.

    The Web API does so with HTTP 200, and a webhook with the status that goes with the code.
    """

    code: str
    commit: bool = False

    def play(self, service: Emulator, request: Request) -> Response:
        if self.commit:
            service.apply(request)
        return ApiError(self.code).refusal(request).play(service, request)
