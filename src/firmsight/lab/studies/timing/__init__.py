"""The study of what a timing model has learned, against the pipeline model's true causes."""
