"""Linear support vector machines."""

__all__: list[str] = []
