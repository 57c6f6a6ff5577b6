"""CPU kernels. Each module offers functions that turn concrete sizes into a `Launch`."""
