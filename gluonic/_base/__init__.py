"""Layer 0: errors, devices, dtypes and settings."""
