"""The performance page and its plots, made from the committed records."""
