"""Cross-validation by domain: leave each out in turn, as an unlabelled target."""
