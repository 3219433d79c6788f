"""The same problems in other tools, each at its best known settings."""
