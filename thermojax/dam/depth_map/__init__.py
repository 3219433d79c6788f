"""The depth of voids, from how their contrast grows and fades over a series of frames."""
