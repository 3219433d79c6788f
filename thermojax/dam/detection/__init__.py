"""The default detector: find the voids in a frame, outline them and say how deep they lie."""
