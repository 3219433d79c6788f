"""Tables, atomic writes and versioned HDF5. Nothing here needs JAX."""
