"""The default method, which needs no target labels."""

from dkalign.alignment.kernel.method import KernelMethod
from dkalign.alignment.kernel.settings import Settings
from dkalign.alignment.problem import Alignment, Problem, Update
from dkalign.linalg.kernels import Kernel
from dkalign.records import record

_KOT = KernelMethod(Settings("kot", Kernel("rbf", None, {}), "cee"))


@record("auto-method")
class AutoMethod:
    def align(self, problem: Problem) -> Alignment:
        return _KOT.align(problem)

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        return _KOT.adapt(alignment, update)
