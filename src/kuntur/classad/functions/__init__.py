"""The built-in functions, a module for each family. `table` finds them by name."""
