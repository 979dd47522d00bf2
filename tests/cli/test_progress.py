import subprocess
import sys
from operator import add

import numpy as np
import pytest

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.sources import as_rows
from dkalign.cli.progress import showing_progress


@pytest.mark.parametrize("quiet", [False, True])
@pytest.mark.parametrize("terminal", [False, True])
def test_passes_are_shown_on_standard_error(capsys, monkeypatch, terminal, quiet):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with showing_progress(quiet):
        assert run("sorting", Reduction(lambda _, x: len(x), add, as_rows(np.eye(3)))) == [3]
    out, err = capsys.readouterr()
    assert not out and ("pass 1 of 1 or more: sorting" in err) != quiet
    assert ("\x1b[" in err) == (terminal and not quiet)


@pytest.mark.processes
def test_a_command_without_passes_loads_no_display():
    code = "import sys, dkalign.cli.progress as p\nwith p.showing_progress(): pass\n"
    code += "sys.exit('rich.progress' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
