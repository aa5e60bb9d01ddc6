"""Finding a job's or a manifest's data mistakes before anything is paid for."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress

from pipemode.errors import ConfigError, MissingExtraError
from pipemode.framing.records import Limits
from pipemode.job.classes import with_class_names
from pipemode.job.clips import with_clips
from pipemode.job.keys.keras_names import unknown_names
from pipemode.job.keys.schema import Job
from pipemode.listings.clips import clip_field
from pipemode.listings.pack import read_index
from pipemode.listings.text import TextFile
from pipemode.listings.window_shape import WindowShape
from pipemode.prepare.check.lines import check_lines
from pipemode.prepare.check.memory import Machine, frame_bytes, instance_of, shortage, this_machine
from pipemode.prepare.check.records import check_records
from pipemode.prepare.check.report import Report, summarise, summarise_job
from pipemode.prepare.check.settings import check_settings, idle_hosts, setting_faults
from pipemode.prepare.check.survey import Objects, Scope, Survey
from pipemode.prepare.manifest.attributes import MAX_ATTRIBUTES, usual_sequence
from pipemode.prepare.manifest.problems import KINDS, MENDED_BY_RUN, Problems, spell
from pipemode.prepare.recordings.channels import ChannelRecordings, not_held_out
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.windows import only_maps, windowing
from pipemode.storage.locations import Denied, Location
from pipemode.wording import plural, printable

__all__ = ["check_job", "check_manifest", "check_memory", "check_settings", "quick_check"]

log = logging.getLogger("pipemode")

_NO_OBSTACLE = ("short-sequence", "denied")
"""Problems with which a job may still run."""


def check_manifest(
    file: TextFile,
    attributes: Sequence[str] = (),
    *,
    sequence: str | None = None,
    window: WindowShape | None = None,
    objects: Objects = "all",
    allow: Collection[str] = (),
) -> Report:
    """With no job to say what values should be, they are compared with each other."""
    # A sequence that was only guessed from its name may have nothing to do with windows.
    problems = Problems(allow if sequence or window else [*allow, "interleaved"])
    if len(attributes) > MAX_ATTRIBUTES:
        problems.add("settings", None, f"a channel sends at most {MAX_ATTRIBUTES} attributes")
    sequence = sequence or usual_sequence(attributes)
    survey = Survey(Scope(dict.fromkeys(attributes), None, sequence, window, objects), problems)
    check_lines(file, survey)
    return Report(file.location, problems, summarise(survey))


def check_job(
    job: Job, folder: Location, *, hosts: int | None, objects: Objects, allow: Collection[str]
) -> list[Report]:
    """A report for each channel, and one more if SageMaker could not run the job."""
    hosts = hosts or job.sagemaker.instance_count
    job, unmatched = with_clips(job, folder), Problems(allow)
    try:
        job = with_class_names(job, folder)
    except ConfigError as error:
        unmatched.add("class-numbers", None, error)
    reports = [_check_channel(job, n, folder, hosts, objects, allow) for n in job.channels]
    if objects != "none":
        for name, shared in ChannelRecordings(job, folder, FileDigests()).shared():
            report = next(report for report in reports if report.channel == name)
            report.problems.add("not-held-out", None, not_held_out(name, shared).summary)
    if list(unmatched):
        reports.append(Report(folder, unmatched, {}, heading="the job's classes"))
    on_aws = Problems(allow)
    for obstacle in job.sagemaker.obstacles():
        on_aws.add("sagemaker", None, obstacle)
    if list(on_aws):
        reports.append(Report(folder, on_aws, {}, heading="the job's sagemaker section"))
    return reports


def quick_check(job: Job, folder: Location) -> None:
    """Check all of the manifests' text and a sample of the data; raise if the job would fail."""
    job = with_class_names(with_clips(job, folder), folder)
    for name in job.channels:
        try:
            report = _check_channel(job, name, folder, None, "some", _NO_OBSTACLE)
        except MissingExtraError:  # The image may well have the extra that this machine lacks.
            if not job.channels[name].manifest:
                continue
            report = _check_channel(job, name, folder, None, "none", _NO_OBSTACLE)
        for group in report.problems:
            if group.kind in _NO_OBSTACLE:
                log.warning("warning: channel %r: %s (%d)", name, group.title, group.count)
        if errors := report.problems.errors:
            where, detail = next(iter(errors[0]))
            place = [f"channel {name!r}", report.location.text, spell(where)]
            total = plural(sum(group.count for group in errors), "error")
            raise ConfigError(
                printable(f"{errors[0].title}: {detail}"),
                "pipemode manifest check --fix mends this" * KINDS[errors[0].kind].fixable,
                place=printable(", ".join(filter(None, place))),
                details=f"Nothing was submitted. A quick check found {total}; "
                "pipemode check JOB lists them with their remedies.",
            )


def check_memory(job: Job, folder: Location, machine: Machine) -> None:
    """Raise if shuffling and batching cannot fit, and warn if they may not."""
    found = None
    with suppress(MissingExtraError):
        frame = frame_bytes(job, {})
        if frame is not None and not shortage(job, frame, None, machine):
            return
        # The data may be too few to fill the buffer, and shows the sizes that the job leaves open.
        survey = _survey(job, "train", folder, "some", Problems())
        samples, packed = survey.frames, job.channels["train"].packed
        if packed and samples is None:
            samples = read_index(folder.resolve(packed)).records
        if frame := frame_bytes(job, survey.images):
            found = shortage(job, frame, samples, machine)
    if found and found.certain:
        raise found.error
    if found:
        log.warning("warning: %s", found.error)


def _survey(job: Job, name: str, folder: Location, objects: Objects, problems: Problems) -> Survey:
    config = job.channels[name]
    location = folder.resolve(config.location)
    survey = Survey(_scope(job, name, objects), problems)
    try:
        if config.manifest:
            check_lines(TextFile(location), survey)
        else:
            if config.packed:
                read_index(location)
            check_records(config, folder, survey)
    except ConfigError as error:
        survey.counted = False
        problems.add("denied" if isinstance(error, Denied) else "unreadable", None, error)
    return survey


def _check_training(job: Job, survey: Survey) -> None:
    for unknown in unknown_names(job.train):
        survey.problems.add("model", None, unknown)
    if not (frame := frame_bytes(job, survey.images)):
        return
    instance = instance_of(job)
    for machine in (instance, this_machine()):
        if found := shortage(job, frame, survey.frames, machine):
            fatal = found.certain and machine is instance
            survey.problems.add("memory" if fatal else "tight-memory", None, found.error)


def _check_channel(
    job: Job,
    name: str,
    folder: Location,
    hosts: int | None,
    objects: Objects,
    allow: Collection[str],
) -> Report:
    """Without `hosts`, the settings are not checked."""
    # Clips that the job does not ask for only stop its windows, so one may come again.
    unasked = ["interleaved"] * (job.sequence_name(name) is None)
    problems = Problems([*allow, *MENDED_BY_RUN, *unasked])
    config, survey = job.channels[name], _survey(job, name, folder, objects, problems)
    if hosts and name == "train":
        _check_training(job, survey)
    try:
        for fault in setting_faults(job, name, folder, hosts, scan_bytes=None) if hosts else ():
            problems.add("settings", None, fault)
        if idle := idle_hosts(config, folder, hosts or 1):
            problems.add("idle-hosts", None, idle)
    except ConfigError as error:
        if not problems.errors:  # Otherwise it is one of those, over again.
            problems.add("settings", None, error)
    skippable = [group for group in problems.errors if KINDS[group.kind].skippable]
    if sum(group.count for group in skippable) + survey.further_bad <= config.max_bad:
        for group in skippable:
            group.harmless = True
    location = folder.resolve(config.location)
    return Report(location, problems, summarise_job(survey, job, name, hosts or 1), name)


def _scope(job: Job, name: str, objects: Objects) -> Scope:
    fields = job.stored_fields(name)
    sequence = None
    if job.window and not job.has_stored_sequences:
        sequence = job.sequence_name(name) or clip_field(fields)
    return Scope(
        fields,
        labels=[target for target in job.target_names if target not in job.input_names],
        sequence=sequence if sequence in fields else None,
        window=windowing(job),
        objects=objects,
        gzip=job.channels[name].gzip,
        limits=Limits(job.channels[name].max_record_bytes),
        alike=not any(step.map for step in job.transforms),
        one_for_one=only_maps(job, name) and (sequence is None or sequence in fields),
    )
