"""Layer 4: from a function on values to executables. Each pass is a function from graph to graph."""
