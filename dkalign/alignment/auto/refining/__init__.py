"""Steps that improve the blended scores: with labels, with neighbours, with new words."""
