"""The conformance suite. Its public face is `dlt_sinks.testing.Conformance`."""
