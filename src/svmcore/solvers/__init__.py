"""Optimisation methods. They take and return arrays, and know nothing of estimators."""
