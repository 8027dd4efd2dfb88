# Bindings to csrc/linear.
