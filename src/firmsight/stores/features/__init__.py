"""The facts about a store from which its silence is predicted. Each is true or false, and has a short code."""
