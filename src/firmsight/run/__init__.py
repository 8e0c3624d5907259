"""One execution of a program: its options, its start-up, and where it stops."""
