"""Parameter search that shares work between candidates."""

__all__: list[str] = []
