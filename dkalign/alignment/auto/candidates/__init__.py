"""The hypotheses about the shift. Each proposes a model for the target, or None if it cannot."""

from dkalign.alignment.auto.candidates.earlier import frozen, previous
from dkalign.alignment.auto.candidates.kernel_maps import kot, kwc
from dkalign.alignment.auto.candidates.moved import scaling, transport
from dkalign.alignment.auto.candidates.proposal import Candidate
from dkalign.alignment.auto.candidates.relearnt import relearnt
from dkalign.alignment.auto.candidates.shares import shares
from dkalign.alignment.auto.candidates.subspace import subspace
from dkalign.alignment.auto.candidates.unadapted import unadapted

CANDIDATES: dict[str, Candidate] = {
    "unadapted": unadapted,
    "shares": shares,
    "scaling": scaling,
    "transport": transport,
    "subspace": subspace,
    "kot": kot,
    "kwc": kwc,
    "relearnt": relearnt,
    "frozen": frozen,
    "previous": previous,
}
