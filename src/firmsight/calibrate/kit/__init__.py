"""C for the user's board, which times generated programs and prints a measurements file."""
