"""A disc-shaped void in a wall, in (r, x, t)."""
