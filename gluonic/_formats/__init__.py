"""Layer 6: MXNet's array files, read into and written from NumPy arrays."""
