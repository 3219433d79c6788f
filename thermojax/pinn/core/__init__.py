"""What every PINN shares, whatever its equation and dimension."""
