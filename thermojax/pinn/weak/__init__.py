"""Subnetworks on any shape, fitted to the weak form of the heat equation."""
