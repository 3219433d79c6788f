"""Voltage-induced heating: profiles along parts, judged against what normal images show."""
