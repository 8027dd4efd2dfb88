# Bindings to csrc/neighbors.
