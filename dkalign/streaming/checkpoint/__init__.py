"""What a stream keeps in its output folder, so that a crash neither loses nor repeats a step."""
