"""What a run shows on the terminal, and what it keeps for its log."""

import re

import pytest

from pipemode.launch.out import logged
from pipemode.stream.position import Meter
from pipemode.trainer import epoch_lines

LOGS = {"loss": 0.123456, "my mae": 0.5, "val_loss": 2e-05, "val_my mae": 0.25}


@pytest.mark.parametrize("host", ["", "[algo-1] "])
def test_the_terminal_is_spared_the_details_and_the_log_has_every_line(tmp_path, capsys, host):
    shown = [
        epoch_lines.summary(LOGS, {"val_loss": 1.0}, {"y": "better"}),
        epoch_lines.speed("trained 8 samples", Meter(samples_skipped=10), 0, 1),
        "warning: a user's line, with loss=1; in it",
    ]
    details = [
        epoch_lines.metrics(LOGS),
        epoch_lines.speed("validated 1,280 windows", Meter(), 0, 1),
        epoch_lines.left_out(4, "train"),
    ]
    lines = [f"{host}epoch 2/3: {line}\n" for line in shown + details]
    with logged(tmp_path):
        for piece in re.findall(r"(?s).{1,7}", "bar\r".join(lines) + "no end"):
            print(piece, end="")
    assert capsys.readouterr().out == "bar\r".join(lines[:3]) + 3 * "bar\r" + "no end"
    assert (tmp_path / "run.log").read_text() == "".join(lines)


def test_an_epoch_is_summed_up_beside_a_constant():
    assert epoch_lines.summary({"loss": 0.123456, "mae": 2}, {}, {}) == "loss 0.1235, mae 2"
    assert epoch_lines.summary(LOGS, {"val_loss": 1}, {"y": "better", "z": "no better"}) == (
        "loss 0.1235, val_loss 2e-05 (constant 1), val_my mae 0.25; "
        "no better than a constant at 'z'"
    )
