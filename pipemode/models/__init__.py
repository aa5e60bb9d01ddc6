"""Built-in models and layers."""
