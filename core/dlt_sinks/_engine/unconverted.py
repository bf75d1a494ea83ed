"""Pages of lists whose values are converted from the load's files only when they are asked for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from xxhash import xxh3_128_hexdigest

from dlt_sinks._engine.pages import LISTS, Page, Vector


class RawRows(Protocol):
    """Some rows as a load's file holds them. It can be pickled."""

    @property
    def names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def values(self, name: str) -> list[Any]:
        """Convert one column."""

    def take(self, indexes: Sequence[int]) -> "RawRows": ...

    def digests(self, names: Sequence[str]) -> list[str] | None:
        """Digest these columns of each row as they are, or return `None` if they must be converted.

        Rows with one digest convert to the same values.
        """


@runtime_checkable
class HasRawRows(Protocol):
    """A `TableLoad.rows` that can also give its rows unconverted."""

    def raw(self, size: int) -> Iterator[RawRows]: ...

    def digest(self) -> str:
        """Digest all of the rows, in their order."""


class _Columns(Mapping[str, Vector]):
    def __init__(self, raw: RawRows, more: dict[str, Vector]) -> None:
        self._raw, self._converted = raw, dict(more)
        self._names = dict.fromkeys([*raw.names, *more])

    def __getitem__(self, name: str) -> Vector:
        if name not in self._converted:
            self._converted[name] = self._raw.values(name)
        return self._converted[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class RawPage(Page):
    """A page that converts lazily: a column when it is first read, and rows in `take`."""

    def __init__(self, raw: RawRows, more: dict[str, Vector] | None = None) -> None:
        self.raw, self._more = raw, Page(LISTS, more or {}, len(raw))
        super().__init__(LISTS, _Columns(raw, self._more.columns), len(raw))  # type: ignore[arg-type]

    def take(self, indexes: Sequence[int]) -> Page:
        if len(indexes) * 2 > len(self):
            return super().take(indexes)
        raw = self.raw.take(indexes)
        converted = Page(LISTS, {name: raw.values(name) for name in raw.names}, len(indexes))
        return converted.plus(self._more.take(indexes).columns)


def exact_digests(page: Page, names: Sequence[str]) -> list[str]:
    """Digest these columns of each row. Unlike in a fingerprint, 1.50 differs from 1.5."""
    if isinstance(page, RawPage) and (digests := page.raw.digests(names)) is not None:
        return digests
    texts = map(repr, page.tuples(names))
    return [xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass")) for text in texts]
