"""The dashboard, /metrics and /healthz. docs/dashboard.md describes them."""

from edge.sinks.web.server import WebServer

__all__ = ["WebServer"]
