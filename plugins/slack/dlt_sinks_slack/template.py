"""The `template` option: sandboxed Jinja, whose values never become markup."""

from collections.abc import Mapping
from typing import Any

from jinja2 import ChainableUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dlt_sinks import ConfigError, Rejected, Row
from dlt_sinks.values import as_text
from dlt_sinks_slack import markup
from dlt_sinks_slack.errors import not_sent
from dlt_sinks_slack.spans import Span


def _printed(value: Any) -> str:
    return "" if isinstance(value, Undefined) else as_text(value)


_JINJA = ImmutableSandboxedEnvironment(undefined=ChainableUndefined, finalize=_printed)
# Nothing needs escaping, and Slack would show the entities.
_JINJA.filters.update(dict.fromkeys(("safe", "e", "escape", "forceescape"), _printed))
# A message that differed on every run would be edited on every run.
del _JINJA.filters["random"], _JINJA.globals["lipsum"]


class Template:
    def __init__(self, source: str, fields: Mapping[str, str]) -> None:
        """`fields` gives the field for each name that the template may use."""
        self._fields = fields
        self._origins = markup.origins(source)
        try:
            tree = _JINJA.parse(source)
            for text in tree.find_all(nodes.TemplateData):
                text.data = markup.mark(text.data)
            for constant in tree.find_all(nodes.Const):
                if isinstance(constant.value, str):
                    constant.value = markup.mark_tokens(constant.value)
            _check_names(tree, fields)  # only now, because it folds constants in the tree
            self._template = _JINJA.from_string(tree)
        except TemplateSyntaxError as error:
            raise ConfigError(f"fix line {error.lineno} of `template`: {error.message}") from error

    def render(self, row: Row) -> list[Span]:
        values = {name: _defused(row[field]) for name, field in self._fields.items()}
        try:
            text = self._template.render({"row": values, **values})
        except Exception as error:  # an expression can raise anything
            raise Rejected(f"`template` failed on it ({type(error).__name__}: {error})") from error
        if not (spans := markup.parse(text.strip(), self._origins)):
            raise Rejected("`template` gives it no text. To leave rows out, use dlt's add_filter")
        return spans


def _check_names(tree: nodes.Template, fields: Mapping[str, str]) -> None:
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
            f"{not_sent('template', unknown[0], fields)} "
            f"For a column that may be missing, write {unknown[0]} | default('')."
        )


def _defused(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return markup.defuse(as_text(value))
    if isinstance(value, dict):
        return {_defused(name): _defused(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_defused(item) for item in value]
    return value
