"""The default method, which needs no target labels. `docs/auto.md` describes the procedure."""

from dkalign.alignment.auto.method import AutoMethod

__all__ = ["AutoMethod"]
