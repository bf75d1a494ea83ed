"""A `where` that is given as text: a Jinja expression over a row's columns."""

import operator
from collections.abc import Callable
from datetime import date, datetime, time, timezone
from decimal import Decimal
from functools import cached_property
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from dlt_sinks.convert import as_decimal, as_moment, shown
from dlt_sinks.errors import ConfigError, Rejected, suggest
from dlt_sinks.model import Row, source_columns
from dlt_sinks.values import in_utc, similar_names

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "gt": operator.gt},
    **{"lteq": operator.le, "gteq": operator.ge},
}
_NUMBERS = (int, float, Decimal)


class Expression(str):
    """The text, which can be called with a row. It raises `ValueError` if it does not parse."""

    def __init__(self, text: str) -> None:
        _ = self._template

    def __call__(self, row: Row) -> object:
        module = self._template.make_module({"_row": _Columns(row)})
        return bool(vars(module)["result"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (str(self),)

    @cached_property
    def _template(self) -> Template:
        try:
            [output] = _SANDBOX.parse("{{ " + self + " }}").body
            [expression] = output.iter_child_nodes()
            result = nodes.Assign(nodes.Name("result", "store"), _Rewriter().visit(expression))
            return _SANDBOX.from_string(nodes.Template([result.set_lineno(1)], lineno=1))
        except (TemplateSyntaxError, ValueError) as error:
            why = error.message if isinstance(error, TemplateSyntaxError) else "it has {{ or }}"
            raise ValueError(
                f"It is no Jinja expression ({why}). An example: plan == 'team' and seats > 5"
            ) from None


class _Columns:
    """A row, in which a misspelt column is an error. Taken for null, it would delete records."""

    def __init__(self, row: Row) -> None:
        self._row = row

    def __getitem__(self, name: str) -> Any:
        if len(found := similar_names(name, self._row)) == 1:
            return self._row[found[0]]
        if name == "row":
            return self
        columns = source_columns(self._row)
        raise ConfigError(
            f"`where` names {name!r}, which is not one of the columns. {suggest(name, columns)} "
            "Put text in quotes. A column that has held only nulls needs a dlt type hint."
        )


class _Rewriter(NodeTransformer):
    """Has names read from `_Columns`, and comparisons made by `_compare`."""

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        return nodes.Getitem(nodes.Name("_row", "load"), nodes.Const(node.name), "load")

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        steps = [nodes.Tuple([nodes.Const(one.op), one.expr], "load") for one in node.ops]
        return nodes.Call(nodes.Name("_compare", "load"), [node.expr, *steps], [], None, None)


def _compare(left: Any, *steps: tuple[str, Any]) -> bool:
    for op, right in steps:
        if not _holds(left, op, right):
            return False
        left = right
    return True


def _holds(left: Any, op: str, right: Any) -> bool:
    """Compare as a person would expect. A null is neither less nor more than anything."""
    if op in ("in", "notin"):
        if isinstance(right, str):
            is_in = left is not None and left in right
        else:
            is_in = any(_holds(left, "eq", item) for item in right or ())
        return is_in == (op == "in")
    if left is None or right is None:
        return op in ("eq", "ne") and bool(_COMPARISONS[op](left, right))
    try:
        return bool(_COMPARISONS[op](_like(left, right), _like(right, left)))
    except Rejected:
        if op in ("eq", "ne"):
            return op == "ne"
        raise ConfigError(
            f"`where` compares {shown(left)} with {shown(right)}, which have no order. Mend that "
            "value, or test for it first."
        ) from None


def _like(value: Any, other: Any) -> Any:
    """Return `value` in a type that compares with `other`: text as a date or as a number."""
    if isinstance(other, date) and isinstance(value, str | date):
        moment = as_moment(value)
        if isinstance(moment, datetime):
            return in_utc(moment)
        return datetime.combine(moment, time(), timezone.utc)
    if isinstance(value, date) and isinstance(other, str):
        return _like(value, value)
    is_number = type(value) in _NUMBERS and (type(other) in _NUMBERS or isinstance(other, str))
    if is_number or (isinstance(value, str) and type(other) in _NUMBERS):
        return as_decimal(value)
    return value


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "-", "*", "/", "//", "%"])

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """Do arithmetic as SQL does: on a null, it gives null."""
        if left is None or right is None:
            return None
        if {type(left), type(right)} == {Decimal, float}:
            left, right = as_decimal(left), as_decimal(right)
        return super().call_binop(context, operator, left, right)


_SANDBOX = _Sandbox(undefined=StrictUndefined)
_SANDBOX.globals = {"_compare": _compare}
