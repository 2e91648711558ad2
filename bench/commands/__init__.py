"""One command a module: the function that has the name of its file."""
