"""What a device can be found to be. Arrays of labels hold indices into these."""

STATES = ("Normal", "Warning", "Critical")
"""The states, from best to worst."""
FAULTS = ("none", "fan_failure", "supply_overload", "cpu_stress")
"""The faults, in the order of their indices."""
MIX = (4, 3, 2)  # of the states, as in the paper's 400, 300 and 200

NORMAL, WARNING, CRITICAL = range(len(STATES))
NO_FAULT, FAN_FAILURE, SUPPLY_OVERLOAD, CPU_STRESS = range(len(FAULTS))
