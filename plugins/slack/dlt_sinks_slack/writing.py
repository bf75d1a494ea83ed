"""Post, edit and delete messages, and tell the batch what became of each change."""

from collections.abc import Sequence

from dlt_sinks import Batch, Change, Fatal, Rejected
from dlt_sinks_slack import errors, layout, markers
from dlt_sinks_slack.api import Api, Client, Json, Webhook
from dlt_sinks_slack.markers import MessageId
from dlt_sinks_slack.target import Target

_NO_EXTRAS = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
_NO_ID = 'a row in a digest, or sent by webhook, cannot be deleted. Set on_delete="keep"'


def is_new(change: Change) -> bool:
    """Whether it takes a post. So does an update, of a row with no message of its own."""
    return change.op != "delete" and not change.remote_id


def write(client: Client, target: Target, batch: Batch) -> None:
    listed = []
    for change in batch:
        if target.options.digest and is_new(change):
            listed.append(change)
            continue
        try:
            _write_one(client, target, batch, change)
        except Rejected as error:
            batch.reject(change, error.reason)
    # A digest's refusal goes to the core, which halves it.
    for digest in layout.digests(target, listed):
        body = digest.body(target) | {"metadata": markers.for_digest(digest.changes)}
        reply = _post(client, target, body)
        _confirm(target, batch, digest.changes, None, _kept_markers(body, reply))


def _write_one(client: Client, target: Target, batch: Batch, change: Change) -> None:
    if is_new(change):
        _post_row(client, target, batch, change)
    elif isinstance(client, Webhook) or not change.remote_id:
        raise Rejected(_NO_ID)
    else:
        try:
            _rewrite(client, target, batch, change, MessageId.read(change.remote_id))
        except errors.Refused as error:
            if error.code != "message_not_found":
                raise
            batch.missing(change)


def _post_row(client: Client, target: Target, batch: Batch, change: Change) -> None:
    thread = change.payload.thread
    # A reply carries the tag too: if its parent has gone, it lands in the channel and takes over.
    body = layout.message(target, change.payload) | {"metadata": markers.for_row(change, thread)}
    if thread in target.threads:
        body["thread_ts"] = target.threads[thread]
    reply = _post(client, target, body)
    posted = MessageId.of(reply["channel"], reply["message"]) if reply else None
    if posted and thread and not posted.parent:
        target.threads[thread] = posted.ts
    _confirm(target, batch, [change], posted, _kept_markers(body, reply))


def _rewrite(api: Api, target: Target, batch: Batch, change: Change, message: MessageId) -> None:
    body: Json = {"channel": message.channel, "ts": message.ts}
    if change.op == "delete":
        api.write("chat.delete", body)
        batch.confirm(change)
        return
    # Text, blocks and metadata together: Slack may keep the old of whichever is left out.
    body |= layout.message(target, change.payload)
    reply = api.write("chat.update", body | {"metadata": markers.for_row(change, message.thread)})
    _confirm(target, batch, [change], message, "invalid_metadata" not in reply.get("warning", ""))


def _post(client: Client, target: Target, body: Json) -> Json:
    """Slack's answer, which from a webhook is empty."""
    if isinstance(client, Webhook):
        client.post(body | _NO_EXTRAS)
        return {}
    channel = target.channel.id or f"#{target.channel.name}"
    return client.write("chat.postMessage", body | _NO_EXTRAS | {"channel": channel})


def _kept_markers(body: Json, reply: Json) -> bool:
    # Slack drops metadata that it dislikes, and still answers ok.
    return bool(reply.get("message", {}).get("metadata") == body["metadata"])


def _confirm(
    target: Target, batch: Batch, changes: Sequence[Change], message: MessageId | None, marked: bool
) -> None:
    for change in changes:
        batch.confirm(change, str(message) if message else None)
    if target.is_readable and not marked:
        raise Fatal(
            "Slack took a message but dropped its metadata, without which rows could be posted "
            f"twice. {errors.REGISTER}"
        )
