"""A JSON POST for each change, with an `Idempotency-Key`."""

from dataclasses import dataclass, field

import httpx

from dlt_sinks import Batch, Description, Fatal, Rejected, Retry, Table, Uncertain, hookimpl
from dlt_sinks.values import as_json, digest


@dataclass(frozen=True, kw_only=True)
class WebhookOptions:
    url: str = field(repr=False)  # whoever knows a webhook's address can post to it
    token: str | None = field(default=None, repr=False)


@hookimpl
def describe() -> Description:
    return Description(options=WebhookOptions, idempotent=True, timeout=30)


@hookimpl
def connect(options: WebhookOptions, timeout: float) -> httpx.Client:
    headers = {"Authorization": f"Bearer {options.token.strip()}"} if options.token else {}
    return httpx.Client(headers=headers, timeout=timeout)  # httpx retries nothing by itself


@hookimpl
def prepare(table: Table) -> str:
    return str(table.options.url)


@hookimpl
def address(target: str) -> str:
    return digest(target)  # so that a new URL gets every row; the default leaves secrets out


@hookimpl
def send(batch: Batch, client: httpx.Client, target: str) -> None:
    for change in batch:
        event = {"table": batch.table.name, "op": change.op, "key": change.key}
        body = as_json(event | {"id": change.idempotency_key, "row": change.payload})
        headers = {"Content-Type": "application/json", "Idempotency-Key": change.delivery_id}
        try:
            response = client.post(target, content=body, headers=headers)
        except (httpx.UnsupportedProtocol, httpx.InvalidURL) as error:
            raise Fatal("`url` is no web address. It should start with https://.") from error
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Retry(reason="cannot connect") from error
        _check(response)
        batch.confirm(change)


def _check(response: httpx.Response) -> None:
    status = response.status_code
    answer = f"the receiver answered {status}"
    if status == 429:
        after = response.headers.get("Retry-After", "")
        raise Retry(int(after) if after.isdecimal() else None, answer)
    if status in (400, 413, 422):
        raise Rejected(f"{answer}: {response.text[:200]}")
    if status in (408, 409) or status >= 500:  # 409: it is still at work on this key
        raise Uncertain(answer)
    if not response.is_success:
        raise Fatal(f"{answer}. Check `url` and `token`.")
