"""The `kuntur` command, which is also `python -m kuntur`."""

import gc


def main() -> None:
    # A command's imports and rows are nearly all still in use when it ends.
    gc.set_threshold(100_000)
    from kuntur.cli.main import main as commands

    commands(prog_name="kuntur")


if __name__ == "__main__":
    main()
