"""Coverage-guided fuzzing: python -m tests.fuzz.run [--seconds N] [TARGET ...]

Each target runs in a process of its own. Its corpus, its log and any input that broke it are
kept in out/fuzz/TARGET, so a later run carries on from there.
"""

import argparse
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[2] / "out" / "fuzz"
WORDS = (
    "null true True None NaN 1e999 -ref -metadata failure-reason s3:// S3:// https:// file:// "
    "label clip sep= \\\\u \\\\ud800 \\xef\\xbb\\xbf \\x0d\\x0a <<: !!"
)


def fuzz(name, seconds):
    import atheris

    with atheris.instrument_imports(include=["pipemode", "local_pipe_emulator"]):
        from tests.fuzz.targets import TARGETS
    logging.disable()
    run, seeds = TARGETS[name]
    folder = RESULTS / name
    (folder / "corpus").mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in WORDS.split()))
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=2048", "-max_len=4096"]
    paths = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", f"{folder}/corpus"]
    atheris.Setup([sys.argv[0], *limits, *paths], run)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=20, help="for each target")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return fuzz(options.child, options.seconds)

    from tests.fuzz.targets import TARGETS

    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target {min(unknown)!r}; choose from {', '.join(TARGETS)}")
    # No target uses S3. Should one come to, it finds no credentials and so sends nothing.
    env = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")}
    env |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    failures = 0
    for name in options.targets or TARGETS:
        log = RESULTS / name / "log"
        log.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "tests.fuzz.run", f"--seconds={options.seconds}"]
        with log.open("w") as file:
            child = subprocess.run([*command, "--child", name], stdout=file, stderr=file, env=env)
        text = log.read_text(errors="replace")
        done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", text)
        if child.returncode or not done:
            failures += 1
            print(f"{name}: FAILED, see {log}\n" + "\n".join(text.splitlines()[-30:]), flush=True)
        else:
            print(f"{name}: {int(done[1]):,} inputs, {int(done[2]):,} branches", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
