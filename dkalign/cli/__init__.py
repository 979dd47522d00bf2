"""Arguments, progress display and exit codes."""
