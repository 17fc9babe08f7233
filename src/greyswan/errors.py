"""The one exception that users are meant to see."""


class GreyswanError(Exception):
    """A request that cannot be met. Its message is one line: the cause, then the remedy."""
