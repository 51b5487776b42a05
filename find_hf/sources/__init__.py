"""Scanning: from the paths that `detect` is given to a result for each image, on one machine or on a Ray cluster."""
