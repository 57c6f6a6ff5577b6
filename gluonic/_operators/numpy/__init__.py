"""The operators that only `np` and `npx` have. `registry.load_numpy_operators` imports them on first need."""
