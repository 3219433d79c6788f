"""The layered wall as a PINN problem."""
