"""The study of Gamatié and Wang: what makes a model call a store silent."""
