"""Constants that several packages need."""

ABSOLUTE_ZERO = -273.15  # °C
HOUR = 3600.0  # s
DAY = 24 * HOUR
NORMAL_MAD = 1.4826  # a normal distribution's standard deviation, over its median one

SECONDS = {
    name: size
    for names, size in (
        ("s sec secs second seconds", 1.0),
        ("ms", 1e-3),
        ("min mins minute minutes", 60.0),
        ("h hr hrs hour hours", HOUR),
        ("d day days", DAY),
    )
    for name in names.split()
}
"""In each unit of time, by the names that tables give it."""
