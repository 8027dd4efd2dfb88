"""The support vector machines: validate, state the problem, solve, store attributes."""
