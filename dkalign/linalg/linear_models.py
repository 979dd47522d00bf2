from dkalign.linalg.scores import probabilities

__all__ = ["probabilities"]
