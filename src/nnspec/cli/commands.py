"""The group of commands, and how a command that cannot finish ends."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Any

import click

from nnspec.cli import streams
from nnspec.core.diagnostics import NnspecError, visible_lines
from nnspec.core.extras import needs

# Where each is defined, so that a run loads only its own.
COMMANDS = {
    "list": ("checking", "list_specs"),
    "check": ("checking", "check"),
    "summary": ("checking", "summary"),
    "verify": ("checking", "verify"),
    "render": ("writing", "render"),
    "compile": ("writing", "compile_spec"),
    "generate": ("writing", "generate"),
    "export": ("exporting", "export"),
    "predict": ("predicting", "predict_photos"),
    "new": ("editing", "new"),
    "resolve": ("editing", "print_resolved"),
    "diff": ("editing", "diff"),
    "compare": ("comparing", "compare"),
    "serve": ("editing", "serve"),
    "schema": ("editing", "schema"),
    "import": ("importing", "import_model"),
}
EXTRAS = {"export": "onnx", "predict": "photos"}  # for the rest, `torch` is enough


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)  # in the order of use, where click would sort them

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a misspelt name, click suggests one of those that are loaded.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            module, function = COMMANDS[name]
            self.add_command(getattr(importlib.import_module(f"nnspec.cli.{module}"), function))
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # click's own status, 1, would say that a check failed
        except click.UsageError as error:  # it may quote a file's name
            raise click.UsageError(visible_lines(error.format_message()), error.ctx) from None
        except (ModuleNotFoundError, NnspecError):
            command = ctx.invoked_subcommand or ""  # not known until click has parsed it
            with needs(EXTRAS.get(command, "torch"), f"`nnspec {command}`"):
                raise
        except SystemExit as error:  # commands end by click's `Exit`, so this is the user's code
            message = f"the code of the model or of an op called sys.exit({error.code!r})"
            raise NnspecError(f"{message} before the command had finished") from error


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 110,
    },
)
@click.version_option(package_name="nnspec", message="nnspec %(version)s")
@click.option(
    "--ops",
    metavar="MODULE",
    multiple=True,
    help="Import a module that defines ops. May be repeated.",
)
def app(ops: tuple[str, ...]) -> None:
    """Compile a YAML spec of a neural network to PyTorch and a poster, and prove it."""
    if not ops:
        return
    from nnspec.pytorch.callables import import_module

    sys.path.append(str(Path.cwd()))
    with streams.prints_to_stderr():
        for name in ops:
            import_module(name.removesuffix(".py"))
