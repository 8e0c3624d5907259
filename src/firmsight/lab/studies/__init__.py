"""Studies of the models. Each makes a page."""
