"""The network behind `learned`, and how it is trained."""
