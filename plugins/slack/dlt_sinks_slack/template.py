"""Templates: sandboxed Jinja, in which Slack's markup works only where their author wrote it.

Escaping values cannot be made safe: filters undo it, and `*` or `_` have no escape. So values stay
as they are, and the author's own signs are swapped, before rendering, for Unicode noncharacters
that no value may hold. Only those count as markup afterwards.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from jinja2 import ChainableUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dlt_sinks import ConfigError, Rejected, Row
from dlt_sinks.values import as_text
from dlt_sinks_slack.errors import not_sent
from dlt_sinks_slack.spans import LONGEST_URL, PLAIN_URL, Box, Kind, Span, is_id, literal

_BROADCASTS = ("<!here", "<!channel", "<!everyone")
_MENTIONS: dict[str, Kind] = {"<@": "user", "<!subteam^": "usergroup", "<#": "channel"}
_STYLES = {"*": "bold", "_": "italic", "~": "strike", "`": "code"}
_SIGNS = (*_BROADCASTS, *_MENTIONS, "```", *_STYLES, "<", ">", "|", ":")  # the longer ones first
_MARKS = {sign: chr(0xFDD0 + index) for index, sign in enumerate(_SIGNS)}
_JOINER = "\N{WORD JOINER}"
_UNMARK = {ord(mark): sign for sign, mark in _MARKS.items()}
_DEFUSE = dict.fromkeys(_UNMARK, "\N{REPLACEMENT CHARACTER}")


def _marks_for(*signs: str) -> str:
    return "".join(_MARKS[sign] for sign in signs)


_OPEN, _CLOSE, _BAR, _COLON, _FENCE = map(_marks_for, ("<", ">", "|", ":", "```"))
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
    rf"(?:(?P<broadcast>[{_marks_for(*_BROADCASTS)}])"
    rf"|(?P<mention>[{_marks_for(*_MENTIONS)}])(?P<id>[A-Z][A-Z0-9]{{1,30}})"
    rf"|{_OPEN}(?P<url>(?:https?|mailto)[:{_COLON}][^{_OPEN}{_BAR}{_CLOSE}]+)){_LABEL_AND_END}"
    rf"|(?<!\w){_COLON}(?P<emoji>[a-z+-][a-z0-9+{_marks_for('_')}_-]{{0,50}}){_COLON}(?!\w)"
    rf"|(?<!\w)(?P<style>[{_marks_for(*_STYLES)}])(?!\s)(?P<styled>.*?)(?<!\s)(?P=style)(?!\w)"
)


def _to_text(value: Any) -> str:
    return "" if isinstance(value, Undefined) else as_text(value)


_JINJA = ImmutableSandboxedEnvironment(undefined=ChainableUndefined, finalize=_to_text)
# Nothing needs escaping, and Slack would show the entities.
_JINJA.filters.update(dict.fromkeys(("safe", "e", "escape", "forceescape"), _to_text))
# A message that differed on every run would be edited on every run.
del _JINJA.filters["random"], _JINJA.globals["lipsum"]


class Template:
    def __init__(
        self, source: str, fields: Mapping[str, str], option: str = "template", is_url: bool = False
    ) -> None:
        """Compile the text of an `option`. `fields` gives the field for each name it may use."""
        self._option = option
        self._fields = fields
        self._origins = _origins(source + "/" * is_url)
        try:
            tree = _JINJA.parse(source)
            for text in tree.find_all(nodes.TemplateData):
                text.data = _mark(text.data)
            for constant in tree.find_all(nodes.Const):
                if isinstance(constant.value, str):
                    constant.value = _mark_tokens(constant.value)
            _check_names(tree, fields, option)  # only now, because it folds constants in the tree
            self._template = _JINJA.from_string(tree)
        except TemplateSyntaxError as error:
            raise ConfigError(f"fix line {error.lineno} of `{option}`: {error.message}") from error

    def render(self, row: Row) -> list[Span]:
        return _parse(self._render_marked(row), self._origins)

    def plain(self, row: Row) -> tuple[str, bool]:
        """Return the text for a `plain_text` object, and whether its author put an emoji in it.

        Slack has no escapes there, so an invisible word joiner breaks what it might read.
        """
        text = self._render_marked(row)
        has_emoji = any(span.kind == "emoji" for span in _parse(text, ()))
        if has_emoji:
            text = re.sub(r":(?=[\w+-]+:)", f":{_JOINER}", text)
        return re.sub(r"<(?=[@!#])|&(?=(amp|lt|gt);)", rf"\g<0>{_JOINER}", _unmark(text)), has_emoji

    def url(self, row: Row) -> tuple[str, bool]:
        """Return a web address, or "" if it gives none; and whether its author chose the host."""
        url = _encoded(_unmark(self._render_marked(row)))
        is_trusted = _is_trusted(url, self._origins)
        is_address = len(url) <= LONGEST_URL and (is_trusted or PLAIN_URL.fullmatch(url))
        return url if is_address else "", is_trusted

    def _render_marked(self, row: Row) -> str:
        values = {name: _defused(row[field]) for name, field in self._fields.items()}
        try:
            return self._template.render({"row": values, **values}).strip()
        except Exception as error:  # an expression can raise anything
            problem = f"{type(error).__name__}: {error}"
            raise Rejected(f"`{self._option}` failed on it ({problem})") from error


def _check_names(tree: nodes.Template, fields: Mapping[str, str], option: str) -> None:
    """Catch a misspelt column before it leaves a hole in every message."""
    optional = {
        use.node.name
        for use in (*tree.find_all(nodes.Filter), *tree.find_all(nodes.Test))
        if use.name in ("default", "d", "defined", "undefined") and isinstance(use.node, nodes.Name)
    }
    # Jinja counts a name as undeclared if it is set only in the branches of an `if`.
    own = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}
    if unknown := sorted(meta.find_undeclared_variables(tree) - {*fields, *optional, *own, "row"}):
        raise ConfigError(
            f"{not_sent(option, unknown[0], fields)} "
            f"For a column that may be missing, write {unknown[0]} | default('')."
        )


def _defused(value: Any) -> Any:
    """Return a value without the noncharacters that stand for markup, at any depth."""
    if isinstance(value, str | bytes):
        return as_text(value).translate(_DEFUSE)
    if isinstance(value, dict):
        return {_defused(name): _defused(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_defused(item) for item in value]
    return value


# Markup


def _mark(text: str) -> str:
    """Return the author's text with each markup sign swapped for its noncharacter."""
    marked = _SIGN.sub(lambda sign: _MARKS[sign[0]], text)
    return marked.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _mark_tokens(text: str) -> str:
    """Mark only the whole mentions and links in a template's string constant.

    The rest stays as it is, because the template may compare it with a value.
    """
    return _WHOLE_TOKEN.sub(lambda token: _mark(token[0]), text)


def _origins(source: str) -> set[str]:
    """Return the origins, such as https://example.com, that a template's author wrote in full."""
    return set(_ORIGIN.findall(source))


def _parse(text: str, trusted: Collection[str]) -> list[Span]:
    """Parse marked text into spans. Only a link to a `trusted` origin may hide behind a label."""
    spans: list[Span] = []
    start = 0
    for match in _BOX.finditer(text):
        spans += _inline(text[start : match.start()], trusted)
        box: Box = "preformatted" if match["quote"] is None else "quote"
        inside = [Span(_unmark(match[box]))] if box != "quote" else _inline(match[box], trusted)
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
            yield Span(_unmark(match["broadcast"]).removeprefix("<!"), "broadcast")
        elif match["mention"]:
            kind = _MENTIONS[_unmark(match["mention"])]
            yield Span(match["id"], kind) if is_id(match["id"], kind) else Span(_unmark(match[0]))
        elif match["url"]:
            yield from _link(_unmark(match["url"]), _unmark(match["label"] or ""), trusted)
        elif match["emoji"]:
            yield Span(_unmark(match["emoji"]), "emoji")
        else:
            style, inside = _STYLES[_unmark(match["style"])], match["styled"]
            for span in [Span(_unmark(inside))] if style == "code" else _inline(inside, trusted):
                yield replace(span, styles=(*span.styles, style))
    yield from _words(text[start:])


def _link(address: str, label: str, trusted: Collection[str]) -> list[Span]:
    url = _encoded(address)
    if _is_trusted(url, trusted) and len(url) <= LONGEST_URL:
        return [Span(label, "link", url) if label else Span(url, "link")]
    # The row chose where this leads, so the reader must see it.
    visible_url = literal(url) if literal(url).kind == "link" else Span(address)
    return [Span(f"{label} ("), visible_url, Span(")")] if label else [visible_url]


def _encoded(address: str) -> str:
    return quote(address, safe=":/?#@!$&'()*+,;=%[]", errors="replace")


def _is_trusted(url: str, trusted: Collection[str]) -> bool:
    origin = _ORIGIN.match(url + "/")
    return bool(origin and origin[0] in trusted)


def _words(text: str) -> Iterator[Span]:
    return map(literal, filter(None, _BARE_URL.split(_unmark(text))))


def _unmark(text: str) -> str:
    return text.translate(_UNMARK)
