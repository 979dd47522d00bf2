"""The terms of each model. A term is a signal, a candidate's name, or a product of those."""

VIEW = ("skill", "distance")
FRAME = (
    *("sources' gain", "moves * graded", "centring", "centring * margin lost"),
    *("nearest agree", "cut * clean", "entropy * far", "move * explained * explained"),
)
FRAME_OF_OUTPUTS = ("sources' gain", "moves", "moves * odd", "move")
REFINEMENT = (
    *("kot", "kwc", "self-trained", "self-trained * frame's margin lost"),
    *("self-trained * shares moved", "self-trained * pull matters"),
    *("support", "nearest agree", "log cut", "log cut * many rows"),
    *("neighbours agree * unmoved cut", "pattern * few rows", "cut * few rows"),
)
OWN_SHARES = ("both", "own * lead")
ACCURACY = (
    *("learners_confidence odds", "source_score odds", "cut * source_score odds"),
    *("self_trained", "log cut * self_trained * neighbours count"),
)
LEAST_ACCURACY = ("chance", "candidates differ", "distance", "own shares")
MOST_ACCURACY = ("1", "chance", "log cut")
ERROR = ("away", "risk")
LEAST_ERROR = ("chance", "risk", "away")
MOST_ERROR = ("chance", "risk", "away")
INTERVAL = ("risk", "away")
