"""Independent proof that a fitted model is optimal. Shares no code with the solvers."""
