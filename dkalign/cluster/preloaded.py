"""The first module that the workers' fork server imports, which is its only way to run code."""

import ctypes
import signal

from dkalign.process import tune_own_process

_PR_SET_PDEATHSIG = 1

tune_own_process()
# After a quick error it would go on importing, and hold the command's pipes open.
ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
