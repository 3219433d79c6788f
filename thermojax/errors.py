"""The two ways a call fails. The command line maps them to exit status 2 and 1."""


class InputError(ValueError):
    """What was given cannot be used. The message names the file, field and cause."""


class ComputationError(RuntimeError):
    """A valid problem was not solved to the accuracy asked for."""
