"""Forwards to `dkalign.jobs.cluster.connect`."""

from dkalign.jobs.cluster.connect import attach, connect

__all__ = ["attach", "connect"]
