"""What a model is assembled from. `model.py` is the place to start."""
