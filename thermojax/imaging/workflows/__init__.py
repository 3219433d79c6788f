"""What the `thermojax image` commands do, and the batch over files that other jobs share."""
