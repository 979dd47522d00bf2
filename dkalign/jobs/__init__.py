"""Each command is one function on files, in the module of its name. `calls.py` finds it."""
