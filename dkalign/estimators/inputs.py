"""What the stream and the report import from here."""

from dkalign.data.matrices import BlockCheck, checked_rows
from dkalign.data.new_rows import read_like

__all__ = ["BlockCheck", "checked_rows", "read_like"]
