"""The `kuntur` command, which is also `python -m kuntur`."""

from kuntur.cli.startup import run_process


def main() -> None:
    run_process(_commands)


def _commands() -> int:
    from kuntur.cli.main import main as commands

    status: int = commands(prog_name="kuntur")
    return status


if __name__ == "__main__":
    main()
