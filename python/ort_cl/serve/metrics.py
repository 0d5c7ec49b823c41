"""What /metrics tells Prometheus."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..generator import Generator

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)
_COUNTERS = {
    "steps": "Runs of the model",
    "tokens_computed": "Rows in those runs",
    "tokens_reused": "Prompt tokens that were found in the KV cache",
    "tokens_drafted": "Tokens that were drafted",
    "tokens_accepted": "Drafted tokens that were right",
    "preemptions": "Times that a request gave up its pages",
}
_GAUGES = {
    "requests_running": "Answers that are being made",
    "requests_waiting": "Answers that wait for room",
    "pages": "Pages in the KV cache",
    "pages_used": "Pages that requests hold",
    "cache_bytes": "The KV cache's memory",
}


class Metrics:
    def __init__(self, generator: Generator | None) -> None:
        registry = self.registry = CollectorRegistry()
        self.requests = Counter("ort_cl_requests", "Requests that have ended", ["route", "status"], registry=registry)
        self.admitted = Gauge("ort_cl_requests_admitted", "What counts towards --max-requests", registry=registry)
        self.prompt_tokens = Counter("ort_cl_prompt_tokens", "Tokens in prompts", registry=registry)
        self.completion_tokens = Counter("ort_cl_completion_tokens", "Tokens in answers", registry=registry)
        self.first_token, self.duration = (
            Histogram(f"ort_cl_{name}_seconds", meaning, buckets=_SECONDS, registry=registry)
            for name, meaning in {"first_token": "The wait for an answer's start", "request": "And for its end"}.items()
        )
        ProcessCollector(registry=registry)
        if generator:
            registry.register(_GeneratorStats(generator))


class _GeneratorStats(Collector):
    def __init__(self, generator: Generator) -> None:
        self._generator = generator

    def collect(self) -> Iterator[Metric]:
        stats = self._generator.stats()
        for family, meanings in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for key, meaning in meanings.items():
                yield family(f"ort_cl_{key}", meaning, value=stats[key])
