"""`vadflow review`."""

from typing import Annotated

from typer import Option

from vadflow.cli import options
from vadflow.core.errors import exit_on_user_error
lazy from vadflow.server.serve import serve_review_app


def run_review(
    output_directory: options.OutputDirectoryArgument,
    host: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="The address to listen on, such as 0.0.0.0 for a phone on your network. By "
            "default, 127.0.0.1. Beyond loopback, the app has a login.",
        ),
    ] = None,
    public_url: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="The URL at which browsers reach the app, usually through an HTTPS proxy. The "
            "app then has a login.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        Option(
            min=1,
            max=65535,
            help="The TCP port. By default, 8710 with a login, or else any free one.",
        ),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the URL.")] = False,
) -> None:
    """Review the events of scan or watch in the browser, and search the videos."""
    with exit_on_user_error():
        serve_review_app(
            output_directory, port, open_browser=not no_browser, host=host, public_url=public_url
        )
