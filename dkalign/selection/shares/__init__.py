"""Estimate a domain's map and its class shares together.

A row is gain * (its class's mean + the domain's offset + that class's own offset there) + noise.
Both offsets are Gaussian random effects, with shapes from the sources and sizes from the target.
Given a labelling of the target, the map has a closed form, and so has the labelling's evidence. EM
runs from many guesses at the shares at once, and its results are averaged by their evidence. How
far to trust that is learnt by leaving out the user's sources, and skewing them.
"""
