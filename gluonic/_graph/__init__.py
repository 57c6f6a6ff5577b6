"""Layer 6: the operator graph that users see and save. Its tracing, inference, JSON and compiled execution."""
