"""What all methods share: samples, problems, fitted row maps and domains."""
