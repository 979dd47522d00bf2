"""What a stream tells the cluster that it runs on."""

from typing import Any

from dkalign.jobs.calls import Call


class Job:
    def as_call(self: Any) -> Call:
        return Call("stream", {key: getattr(self, key) for key in ("model", "output", "scratch")})
