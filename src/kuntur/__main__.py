"""`python -m kuntur` is the `kuntur` command."""

from kuntur.cli.main import main

main(prog_name="kuntur")
