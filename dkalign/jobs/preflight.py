"""Forwards to `dkalign.jobs.cluster.preflight`."""

from dkalign.jobs.cluster.preflight import check_cluster, check_paths, probe_beside, time_limit

__all__ = ["check_cluster", "check_paths", "probe_beside", "time_limit"]
