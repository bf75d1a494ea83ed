"""Slack's markup, read only where a template's author wrote it.

Escaping values cannot be made safe: filters undo it, and `*` or `_` have no escape. So values stay
as they are, and the author's own signs are swapped, before rendering, for Unicode noncharacters
that no value may hold. Only those count as markup afterwards.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from urllib.parse import quote

from dlt_sinks_slack.spans import LONGEST_URL, Box, Kind, Span, literal

_BROADCASTS = ("<!here", "<!channel", "<!everyone")
_MENTIONS: dict[str, Kind] = {"<@": "user", "<!subteam^": "usergroup", "<#": "channel"}
_STYLES = {"*": "bold", "_": "italic", "~": "strike", "`": "code"}
_SIGNS = (*_BROADCASTS, *_MENTIONS, "```", *_STYLES, "<", ">", "|", ":")  # the longer ones first
_MARKS = {sign: chr(0xFDD0 + index) for index, sign in enumerate(_SIGNS)}
_UNMARK = {ord(mark): sign for sign, mark in _MARKS.items()}
_DEFUSE = dict.fromkeys(_UNMARK, "\N{REPLACEMENT CHARACTER}")


def _any(*signs: str) -> str:
    return "".join(_MARKS[sign] for sign in signs)


_OPEN, _CLOSE, _BAR, _COLON, _FENCE = map(_any, ("<", ">", "|", ":", "```"))
_LABEL_AND_END = rf"(?:{_BAR}(?P<label>[^{_OPEN}{_CLOSE}]*))?{_CLOSE}"
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_WHOLE_TOKEN = re.compile(r"<(?:[@!#]|https?://)[^<>]+>")
_ORIGIN = re.compile(r"(?:https?://[\w.:-]+|mailto:[\w.+@-]+)(?=[/?#|>])", re.ASCII)
_BARE_URL = re.compile(r"(?<![^\s(])(https?://\S*[^\s.,:;!?)])")
_BOX = re.compile(
    rf"\n?(?:{_FENCE}\n?(?P<preformatted>[^{_FENCE}]*){_FENCE}|^{_CLOSE} ?(?P<quote>.*)$)\n?",
    re.MULTILINE,
)
_INLINE = re.compile(
    rf"(?:(?P<broadcast>[{_any(*_BROADCASTS)}])"
    rf"|(?P<mention>[{_any(*_MENTIONS)}])(?P<id>[A-Z][A-Z0-9]{{1,30}})"
    rf"|{_OPEN}(?P<url>(?:https?|mailto)[:{_COLON}][^{_OPEN}{_BAR}{_CLOSE}]+)){_LABEL_AND_END}"
    rf"|(?<!\w){_COLON}(?P<emoji>[a-z+-][a-z0-9+{_any('_')}_-]{{0,50}}){_COLON}(?!\w)"
    rf"|(?<!\w)(?P<style>[{_any(*_STYLES)}])(?!\s)(?P<styled>.*?)(?<!\s)(?P=style)(?!\w)"
)


def mark(text: str) -> str:
    """The author's text, with its markup live."""
    marked = _SIGN.sub(lambda sign: _MARKS[sign[0]], text)
    return marked.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def mark_tokens(text: str) -> str:
    """A quoted string, which may be compared with values: only whole mentions and links live."""
    return _WHOLE_TOKEN.sub(lambda token: mark(token[0]), text)


def defuse(text: str) -> str:
    """A value's text, which can then hold no markup."""
    return text.translate(_DEFUSE)


def origins(source: str) -> set[str]:
    """The hosts that a template spells out to their end."""
    return set(_ORIGIN.findall(source))


def parse(text: str, trusted: Collection[str]) -> list[Span]:
    """`trusted` are the origins that a link may hide behind a label."""
    spans: list[Span] = []
    start = 0
    for match in _BOX.finditer(text):
        spans += _inline(text[start : match.start()], trusted)
        box: Box = "preformatted" if match["quote"] is None else "quote"
        inside = [Span(_plain(match[box]))] if box != "quote" else _inline(match[box], trusted)
        if spans and spans[-1].box == box:
            spans.append(Span("\n", box=box))
        spans += (replace(span, box=box) for span in inside)
        start = match.end()
    return [span for span in [*spans, *_inline(text[start:], trusted)] if span.text]


def _inline(text: str, trusted: Collection[str]) -> Iterator[Span]:
    start = 0
    for match in _INLINE.finditer(text):
        yield from _words(text[start : match.start()])
        start = match.end()
        if match["broadcast"]:
            yield Span(_plain(match["broadcast"]).removeprefix("<!"), "broadcast")
        elif match["mention"]:
            yield Span(match["id"], _MENTIONS[_plain(match["mention"])])
        elif match["url"]:
            yield from _link(_plain(match["url"]), _plain(match["label"] or ""), trusted)
        elif match["emoji"]:
            yield Span(_plain(match["emoji"]), "emoji")
        else:
            style, inside = _STYLES[_plain(match["style"])], match["styled"]
            for span in [Span(_plain(inside))] if style == "code" else _inline(inside, trusted):
                yield replace(span, styles=(*span.styles, style))
    yield from _words(text[start:])


def _link(address: str, label: str, trusted: Collection[str]) -> list[Span]:
    url = quote(address, safe=":/?#@!$&'()*+,;=%[]", errors="replace")
    origin = _ORIGIN.match(url + "/")
    if origin and origin[0] in trusted and len(url) <= LONGEST_URL:
        return [Span(label, "link", url) if label else Span(url, "link")]
    # The row chose where this leads, so the reader must see it.
    shown = literal(url) if literal(url).kind == "link" else Span(address)
    return [Span(f"{label} ("), shown, Span(")")] if label else [shown]


def _words(text: str) -> Iterator[Span]:
    return map(literal, filter(None, _BARE_URL.split(_plain(text))))


def _plain(text: str) -> str:
    return text.translate(_UNMARK)
