"""Layer 3: from a primitive with concrete shapes to launch records."""
