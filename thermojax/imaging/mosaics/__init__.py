"""Overlapping frames of a roughly flat face, joined into one thermogram."""
