"""Say how far a model can be trusted, ask for the labels that help most, export features."""
