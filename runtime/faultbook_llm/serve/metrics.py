"""The server's figures, for Prometheus."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from faultbook_errors import FaultbookError

from ..engine.engine import Occupancy
from ..worker.supervisor import Supervisor
from .quota import Quota
from .store import Store

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Collector):
    """Only the event loop writes these. Each is a total over the models."""

    def __init__(
        self, supervisors: list[Supervisor], uploads: Quota, buffer: Quota, stores: list[Store]
    ) -> None:
        self._uploads, self._buffer, self._stores = uploads, buffer, stores
        self._supervisors = supervisors
        self.errors: Counter[type[FaultbookError]] = Counter()
        self.requests = self.disconnects = 0
        self.prompt_tokens = self.cached_tokens = self.generated_tokens = 0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.first_token = Histogram(
            "faultbook_first_token_seconds",
            "From queueing a request to its first token.",
            buckets=_SECONDS,
            registry=self._registry,
        )

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        supervisors = self._supervisors
        occupancy = Occupancy(*map(sum, zip(*(s.occupancy() for s in supervisors), strict=True)))
        faults = sum((supervisor.faults.copy() for supervisor in supervisors), self.errors)
        restarts = sum(supervisor.restarts for supervisor in supervisors)
        is_up = not any(supervisor.failure for supervisor in supervisors)
        errors = CounterMetricFamily(
            "faultbook_errors",
            "Errors sent to clients or met by a worker.",
            labels=["code", "name"],
        )
        # An error's cases are classes of their own, but share its labels.
        totals: Counter[tuple[str, str]] = Counter()
        for kind, count in faults.items():
            totals[kind.code or "", kind.__name__] += count
        for labels, count in totals.items():
            errors.add_metric(labels, count)
        yield errors
        for name, doc, value in (
            ("requests", "Requests with a body, refused ones included.", self.requests),
            ("disconnects", "Clients that left before their answer ended.", self.disconnects),
            ("prompt_tokens", "Tokens of the prompts that a model was given.", self.prompt_tokens),
            ("cached_tokens", "Those of them found in the prefix cache.", self.cached_tokens),
            ("generated_tokens", "Tokens generated for clients.", self.generated_tokens),
            ("preemptions", "Sequences set aside for want of pages.", occupancy.preemptions),
            ("draft_tokens", "Tokens that a draft has proposed.", occupancy.drafted),
            ("draft_tokens_accepted", "Those of them that were right.", occupancy.accepted),
            ("worker_restarts", "Workers that took another's place.", restarts),
        ):
            yield CounterMetricFamily(f"faultbook_{name}", doc, value)
        for name, doc, value in (
            ("worker_up", "1 while every worker is ready.", int(is_up)),
            ("sequences_running", "Sequences in the batch.", occupancy.running),
            ("sequences_waiting", "Sequences that wait for a place in it.", occupancy.waiting),
            ("kv_pages_held", "K/V pages that sequences hold.", occupancy.pages_held),
            ("kv_pages", "K/V pages in all.", sum(s.limits.pages for s in supervisors)),
            ("upload_bytes", "Bytes of bodies not yet parsed.", self._uploads.total),
            ("buffer_bytes", "Bytes of prompts, pictures and unsent answers.", self._buffer.total),
            ("stored_bytes", "Bytes of stored responses.", sum(s.total for s in self._stores)),
        ):
            yield GaugeMetricFamily(f"faultbook_{name}", doc, value)
