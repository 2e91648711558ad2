"""`fastkernels spectrum`: find the free channels in radio captures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def spectrum(
    captures: Annotated[
        list[Path] | None,
        Argument(metavar="CAPTURE...", help="From rtl_power, hackrf_sweep or soapy_power."),
    ] = None,
    width: Annotated[
        str | None, Option(metavar="HZ", help="Group bins into channels this wide, such as 200k.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="HZ", help="The first channel's lower edge, such as 87.6M.")
    ] = None,
    horizon: Annotated[
        int, Option(min=1, max=100_000, help="Sweeps for which a channel should stay free.")
    ] = 10,
    margin: Annotated[
        float, Option(metavar="DB", help="A steady level this far above the floor is busy.")
    ] = 3.0,
    noise_floor: Annotated[
        float | None, Option(metavar="DB", help="By default, judged from nearby channels.")
    ] = None,
    top: Annotated[int, Option(min=1, max=100, help="How many channels to print.")] = 10,
    simulate: Annotated[bool, Option("--simulate", help="Try a simulated capture.")] = False,
    out: Annotated[Path, Option(metavar="DIR", help="The report's folder.")] = Path(
        "spectrum-report"
    ),
) -> None:
    """Print the best channels to use, and write channels.csv and a report."""
    from fastkernels.spectrum import OccupancyModel

    from ..occupancy import sources
    from ..occupancy.ranking import best_table, ranked, verdict
    from ..occupancy.study import survey_all
    from ..report import Report, Section, check_destination, publishing, render, write_csv
    from ..report.terminal import as_text

    if simulate == bool(captures):
        raise ValueError("Give one or more capture files, or else --simulate to try one out.")
    grouping = sources.parse_grouping(width, start)
    if simulate and grouping:
        raise ValueError("The simulated capture is already in channels; leave out --width.")
    check_destination(out, ("README.md", "index.html", "channels.csv"))
    notes: list[str] = []
    found = [sources.simulated()] if simulate else sources.read_all(captures or [], grouping, notes)
    model = OccupancyModel(margin=margin, noise_floor=noise_floor)
    surveys = survey_all(found, model, horizon, notes)

    channels = ranked([survey.channels for survey in surveys])
    title = "Free channels" + (" in a SIMULATED capture" if simulate else "")
    findings = [*verdict(channels, horizon), *notes]
    best = best_table(channels, horizon, top)
    with publishing(out) as folder:
        render(Report(title, [*findings, best], [survey.section for survey in surveys]), folder)
        write_csv(channels.drop(columns="stretch"), folder / "channels.csv")
    print(as_text(Section(title, findings, [best])))
    print(f"\nWrote {out / 'index.html'} and {out / 'channels.csv'}")
