"""`cache`."""

from typing import Annotated

import typer

from pipemode.wording import printable, size_text


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Empty it. Jobs may be running.")] = False,
) -> None:
    """Show or empty the cache of features and frames that runs on this machine share."""
    from pipemode.stream.cache.lasting import LIMIT, LastingCache, cache_folder, chosen_limit

    kept = LastingCache(cache_folder(), chosen_limit())
    if clear:
        size = kept.size()
        kept.clear()
        typer.echo(printable(f"removed {size_text(size)} from {kept.folder}"))
    else:
        typer.echo(printable(kept.describe()))
        typer.echo(f"pipemode cache --clear empties it, and {LIMIT} sets its limit")
