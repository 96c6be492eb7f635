"""The `kuntur` command: one module for each subcommand, and the drawing that they share."""
