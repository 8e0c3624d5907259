"""Tells whether the bundled clang would make of a file the program that the user's compiler makes.

Each check yields its reasons to keep the user's compiler's code, as the end of a warning. Those that read IR are given
it unoptimised and with its locals promoted, where nothing has been deleted yet.
"""
