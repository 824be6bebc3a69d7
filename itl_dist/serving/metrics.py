"""What the server tells Prometheus."""

import functools

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from itl_dist.serving.follower import Follower

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    """One server's metrics. No label holds a client's text, so their number stays small."""

    def __init__(self, follower: Follower) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter(
            "itl_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        seconds = Histogram(
            "itl_request_duration_seconds",
            "Time from a request's headers to its reply.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._requests = functools.cache(requests.labels)
        self._seconds = functools.cache(seconds.labels)
        self.rows = Counter("itl_predicted_rows", "Rows answered.", registry=registry)
        Gauge(
            "itl_model_version", "The version served, or 0 without a registry.", registry=registry
        ).set_function(lambda: follower.current.version or 0)
        Gauge(
            "itl_model_stale",
            "1 while the registry or its current version cannot be read.",
            registry=registry,
        ).set_function(lambda: follower.problem is not None)

    def record(self, route: str, status: int, seconds: float) -> None:
        """Count one request."""
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)
