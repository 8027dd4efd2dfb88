"""Kernel methods other than support vector machines."""

__all__: list[str] = []
