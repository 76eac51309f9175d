"""The `trtmatrix` command. Verbs import what they need when called, so `--help` stays quick."""

import gc
import signal
import sys
from collections import Counter
from importlib import import_module
from typing import Any, NoReturn

import click

from trtmatrix.cli.output import flush_results, prepare_streams, say
from trtmatrix.errors import ExitStatus, InputError, TrtmatrixError

VERBS = (
    "run",
    "check",
    "explain",
    "advise",
    "fix",
    "accuracy",
    "reduce",
    "bisect",
    "accept",
    "report",
    "diff",
    "history",
    "merge",
    "bundle",
    "import",
    "prune",
    "init",
    "doctor",
    "models",
    "images",
)

# Most of what a verb makes lives until it ends. Python's default is 700 up to 3.12.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
# With Python's 5 ms, a main thread that imports or reads keeps a target's thread waiting for long.
_THREAD_SWITCH_SECONDS = 0.0005


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in VERBS:
            module = "import_results" if cmd_name == "import" else cmd_name  # a keyword
            command: click.Command = import_module(f"trtmatrix.cli.{module}").command
            return command
        if ctx.resilient_parsing:
            return None
        from trtmatrix.suggestions import did_you_mean

        raise click.UsageError(
            f"No such command '{cmd_name}'. {did_you_mean(cmd_name, VERBS)}", ctx
        )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                flush_results()
        except TrtmatrixError as error:
            _stop(str(error), error.exit_status)
        except BrokenPipeError:
            ctx.exit(128 + signal.SIGPIPE)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            remedy = "Check the path, its permissions and the free space."
            _stop(f"{where}{error.strerror or error}. {remedy}", ExitStatus.INCOMPLETE)
        except MemoryError:
            remedy = "Free some, or raise the limit."
            _stop(f"this machine is out of memory. {remedy}", ExitStatus.INCOMPLETE)
        except KeyboardInterrupt:
            # Click would exit with 1, which scripts read as a finding.
            _stop("interrupted", 128 + signal.SIGINT)


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    """Of an option that takes one value, click would silently keep the last."""
    try:
        _, _, given = ctx.command.make_parser(ctx).parse_args(list(args))
    except click.UsageError:
        return  # the verb's own parsing reports it
    for option, count in Counter(given).items():
        if (
            count > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            problem = f"{' / '.join(option.opts)} is given {count} times, and takes one value"
            raise InputError(problem, "Give it once, and run the command again for the next value.")


def _stop(message: str, status: int) -> NoReturn:
    say(f"trtmatrix: {message}")
    raise SystemExit(status)


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trtmatrix")
def trtmatrix() -> None:
    """Run ONNX models across pinned TensorRT versions, in containers and on boards."""


def main() -> None:
    # A CI system that cancels a job gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    prepare_streams()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    try:
        trtmatrix(prog_name="trtmatrix")
    except Exception:
        import traceback

        # Python, too, would exit with the status of a finding.
        say(traceback.format_exc())
        _stop("this is a fault in trtmatrix itself. Please report it.", ExitStatus.INCOMPLETE)
