"""One MS-PINN for every depth and thickness of a void."""
