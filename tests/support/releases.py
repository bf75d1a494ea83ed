"""What the older releases of dlt lack. CI runs the default tests on the oldest one too."""

import dlt
import pytest

DLT = tuple(map(int, dlt.__version__.split(".")[:2]))

needs_dlt_1_31 = pytest.mark.skipif(DLT < (1, 31), reason="dlt has this hint from 1.31 on")


def trace_text(pipeline):
    """Return all that dlt's trace holds. dlt 1.29 cannot print that of any failed load."""
    trace = pipeline.last_trace
    return repr(trace.asdict()) + (trace.asstr(verbosity=2) if DLT >= (1, 30) else "")
