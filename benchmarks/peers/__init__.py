"""The parts of `benchmarks.compare`. The contenders are `sinks`, `handwritten` and `drt_core`."""
