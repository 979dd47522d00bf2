"""The terms of each model. A term is a signal, a candidate's name, or a product of those."""

VIEW = ("skill", "distance")
FRAME = (
    *("scaling", "sources' gain", "moves * graded", "shares * graded", "shares * clean"),
    *("centring * sparse", "centring * sparse * margin lost"),
    *("nearest agree", "cut * clean", "neighbours agree * clean", "class gap"),
    *("entropy * far", "entropy * unmoved cut"),
    *("move * explained * explained", "pattern * explained"),
    *("shares moved * only shares", "neighbours agree * only shares"),
)
FRAME_OF_OUTPUTS = ("moves", "scaling", "moves * odd", "level * very odd")
REFINEMENT = (
    *("self-trained", "self-trained * frame's margin lost", "self-trained * few rows"),
    *("support", "nearest agree", "log cut", "neighbours agree * unmoved cut"),
    *("entropy * clean", "entropy * sparse", "class gap * only shares"),
    *("pattern * few rows", "cut * few rows"),
)
