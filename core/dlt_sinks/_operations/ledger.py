"""`Ledger`: point `status` and similar functions at a ledger, without needing a pipeline."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ledger:
    """A ledger that `status` and similar functions can read in place of a pipeline.

    Use it on a machine on which the pipeline has not run.

    Args:
        url: The ledger's URL, or the path of a SQLite file.
        stream: The stream to read. By default, all.
        sink: The sink to read. By default, all.
        is_in_file: `False` makes `status` say that the sync is no longer in `syncs.yml`.
    """

    url: str
    stream: str | None = None
    sink: str | None = None
    is_in_file: bool = True

    def __repr__(self) -> str:
        return f"Ledger(stream={self.stream!r})"  # the URL may hold a password
