"""The calls that firmsight itself makes into a program."""
