"""KOT and KWC: their settings, and the exact, landmark and linear solvers."""
