"""The terms of each model. A term is a signal, a candidate's name, or a product of those."""

VIEW = ("skill", "distance")
FRAME = (
    *("sources' gain", "moves * graded", "centring", "centring * margin lost"),
    *("nearest agree", "cut * clean", "entropy * far", "move * explained * explained"),
)
FRAME_OF_OUTPUTS = ("sources' gain", "moves", "moves * odd", "move")
REFINEMENT = (
    *("kot", "kwc", "self-trained", "self-trained * frame's margin lost"),
    *("support", "log cut", "log cut * many rows"),
    *("neighbours agree * unmoved cut", "pattern * few rows", "cut * few rows"),
)
OWN_SHARES = ("own", "both", "own * skill", "own * lead")
ACCURACY = (
    *("confidence odds", "learners_confidence odds", "source_score odds"),
    *("neighbours lost * classes apart", "cut * source_score odds"),
    *("shares_moved * self_trained", "log cut * self_trained * neighbours count"),
)
LEAST_ACCURACY = ("1", "chance", "candidates differ", "mismatch * clean", "several sources")
MOST_ACCURACY = ("1", "chance", "candidates differ * dense", "mismatch * clean", "outside * clean")
ERROR = ("away", "risk")
LEAST_ERROR = ("chance", "risk", "away")
MOST_ERROR = ("chance", "risk", "away")
INTERVAL = ("risk", "away")
