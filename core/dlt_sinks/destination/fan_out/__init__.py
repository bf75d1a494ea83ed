"""One extract, delivered to several sinks and ordinary dlt destinations."""

from dlt_sinks.destination.fan_out.factory import fanout

__all__ = ["fanout"]
