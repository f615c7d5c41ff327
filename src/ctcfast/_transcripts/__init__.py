"""Transcripts as people have them: their alignment, and the files that come of it."""
