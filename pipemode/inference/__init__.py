"""Using a trained model: on stored data, on a live sequence, and over HTTP."""
