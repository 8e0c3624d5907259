"""How near a model comes to cycles that were measured on a chip."""
