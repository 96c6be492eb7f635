"""`kuntur completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which SHELL completes commands, options and job ids.

    \b
    In ~/.bashrc:  eval "$(kuntur completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind
    print(kind(context.find_root().command, {}, "kuntur", "_KUNTUR_COMPLETE").source())
