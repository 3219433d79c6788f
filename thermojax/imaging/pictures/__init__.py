"""Temperatures as colours, and colours as temperatures."""
