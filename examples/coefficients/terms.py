"""The terms of each model. A term is a signal, a candidate's name, or a product of those."""

VIEW = ("scaled", "axes", "skill", "distance")
FRAME = (
    *("moves", "shares", "scaling", "transport", "moves * graded", "sources' gain"),
    *("centring * sparse", "centring * sparse * margin lost"),
    *("nearest agree", "cut * clean", "neighbours agree * clean", "entropy * far"),
    *("class gap", "mismatch", "move * explained", "pattern * explained"),
    *("shares moved * only shares", "neighbours agree * only shares", "shares * clean"),
)
FRAME_OF_OUTPUTS = ("moves", "scaling", "moves * odd", "level * very odd")
REFINEMENT = (
    *("self-trained", "same shares", "like shares", "like shares * far"),
    *(
        "self-trained * frame's margin lost",
        "self-trained * frame's cut",
        "self-trained * few rows",
    ),
    *("support", "support * graded", "nearest agree", "log cut"),
    *("entropy * clean", "entropy * sparse", "class gap * only shares"),
)
