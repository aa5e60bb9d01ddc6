"""How good a model is: its scores beside a constant's, and the pages that show them."""
