"""Windows of a recording, rows x channels x time, become rows of features."""
