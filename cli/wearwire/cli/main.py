"""The `wearwire` command. A subcommand's module is imported only when it is called."""

import importlib
from concurrent.futures import BrokenExecutor

import click

from wearwire.wire.errors import WearwireError

INTERRUPTED = 130
LESS_MEMORY = "Try fewer rows or columns, a longer --stride, or WEARWIRE_JOBS=1"
# Each command's line in --help.
COMMANDS = {
    "demo": "Train, start a broker, a worker and the dashboard, and replay the data",
    "inspect": "Show how a file was read, and what looks wrong",
    "train": "Tune, fit, calibrate and save a model",
    "predict": "Score a file with a saved model",
    "evaluate": "Cross-validate methods beside the baselines",
    "reproduce": "Set each paper's claims beside what can be measured",
    "compress": "Measure codecs and batch sizes on a file",
    "tradeoff": "Measure what each way of sending costs and catches",
    "broker": "Run an MQTT broker",
    "credentials": "Issue and revoke broker credentials",
    "worker": "Store, score and learn from the readings that arrive",
    "replay": "Replay a file as a fleet of devices",
    "label": "Send labels that came later, or corrections",
    "status": "Show a store's counts and live metrics",
    "export": "Write readings, predictions or alerts to a file",
    "models": "List a store's model versions, or roll back to one",
    "bind": "Say which subject a device's readings belong to",
    "dashboard": "Serve the live web page",
}


class Refusal(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Loads commands lazily, and turns a fault in the input into one line and exit 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        ctx.invoked_subcommand = cmd_name
        command: click.Command = importlib.import_module(f"wearwire.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except WearwireError as error:
            raise Refusal(str(error)) from error
        except KeyboardInterrupt:
            click.echo("\ninterrupted", err=True)
            ctx.exit(INTERRUPTED)
        except MemoryError as error:
            raise Refusal(f"ran out of memory. {LESS_MEMORY}") from error
        except BrokenExecutor as error:
            raise Refusal(f"a job was killed, perhaps for lack of memory. {LESS_MEMORY}") from error
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = error.strerror or str(error)
            raise Refusal(f"{error.filename}: {cause}" if error.filename else cause) from error
        except ModuleNotFoundError as error:
            from wearwire.api.checks import missing_extra

            raise Refusal(missing_extra(ctx.invoked_subcommand or "", error)) from error


@click.group(cls=Commands, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="wearwire")
def wearwire() -> None:
    """Replay health data as wearable devices over MQTT, and learn from it as it arrives.

    A research tool, not a medical device.
    """
