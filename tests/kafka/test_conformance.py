import pytest

from dlt_sinks.testing import Conformance, Deleted, Log
from tests.kafka.support import Feed


@pytest.mark.slow
class TestKafka(Conformance):
    @pytest.fixture
    def service(self, machine, servers):
        feed = Feed(machine, servers)
        feed.create()

        def read(table):
            return [Deleted(key) if row is None else row for key, row in feed.pairs()]

        return Log(sink="kafka", options=feed.options, read=read, ordered=True)
