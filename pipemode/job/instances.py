"""What the name of a SageMaker instance type says about the machine."""

import os
import re
from dataclasses import dataclass

# EC2's naming: series, generation, options (g is Graviton, d is a local disk), variant and size.
_NAME = re.compile(
    r"ml\.(?P<family>(?P<series>[a-z]+)\d+(?P<options>[a-z]*)(?:-(?P<variant>\w+))?)"
    r"\.(?P<size>medium|large|(?P<times>\d*)xlarge)"
)
_NVIDIA = ("g", "gr", "p")
_OTHER_ACCELERATORS = ("trn", "inf", "dl")
# The GiB of an `xlarge`, by family or else by series. A `4xlarge` has four times as much.
_GIB_PER_XLARGE = {
    "c": 8,
    "c4": 7.5,
    "c5n": 10.5,
    "m": 16,
    "r": 32,
    "t": 16,
    "g4dn": 16,
    "g5": 16,
    "g6": 16,
    "g7": 16,
    "g6e": 32,
    "g7e": 32,
    "trn1": 16,
    "trn1n": 16,
    "p2": 61,
    "p3": 30.5,
    "p3dn": 32,
    "p4d": 48,
    "p4de": 48,
}
_GIB_OF_ODD_SIZES = {
    "c5n.9xlarge": 96,
    "c5n.18xlarge": 192,
    "p2.16xlarge": 732,
    "p5.4xlarge": 256,
    "g7e.12xlarge": 512,
    "g7e.24xlarge": 1024,
    "g7e.48xlarge": 2048,
    "p6-b300.48xlarge": 4096,
    **{f"{family}.48xlarge": 2048 for family in ("p5", "p5e", "p5en", "p6-b200", "trn2")},
}
# By family or else by series: the sizes that have more than one.
_GPUS = {
    "g": {"12xlarge": 4, "24xlarge": 4, "48xlarge": 8},
    "g7": {"12xlarge": 2, "24xlarge": 4, "48xlarge": 8},
    "g7e": {"12xlarge": 2, "24xlarge": 4, "48xlarge": 8},
    "p": {"24xlarge": 8, "36xlarge": 4, "48xlarge": 8},
    "p2": {"8xlarge": 8, "16xlarge": 16},
    "p3": {"8xlarge": 4, "16xlarge": 8},
}


@dataclass(frozen=True)
class Instance:
    memory: int | None
    """Bytes of main memory, if known."""
    gpus: int
    """Only NVIDIA's count."""
    local_storage: bool
    """Such a type has no volume to size or to give a key."""
    unusable: str
    """Why pipemode's images cannot use it, as in "has Arm CPUs". Empty if they can."""


def instance(instance_type: str) -> Instance | None:
    """None for a name that follows no rule known here: AWS adds types all the time."""
    if not (name := _NAME.fullmatch(instance_type)):
        return None
    family, series, size = name["family"], name["series"], name["size"]
    accelerated = series in _NVIDIA + _OTHER_ACCELERATORS
    if not accelerated and series not in _GIB_PER_XLARGE:
        return None
    gib: float | None = _GIB_OF_ODD_SIZES.get(f"{family}.{size}")
    if not gib and (each := _GIB_PER_XLARGE.get(family) or _GIB_PER_XLARGE.get(series)):
        gib = each * {"medium": 0.25, "large": 0.5}.get(size, int(name["times"] or 1))
    nvidia = series in _NVIDIA and "a" not in name["options"]
    return Instance(
        memory=int(gib * 2**30) if gib else None,
        gpus=_GPUS.get(family, _GPUS.get(series, {})).get(size, 1) if nvidia else 0,
        local_storage="d" in name["options"]
        or (accelerated and series != "inf" and family not in ("p2", "p3", "g5g")),
        unusable=_obstacle(name, other_accelerator=accelerated and not nvidia),
    )


def is_gpu_instance(instance_type: str) -> bool:
    """Whether the type has NVIDIA GPUs."""
    known = instance(instance_type)
    return bool(known and known.gpus)


def more_disk() -> str:
    """What would give the running job a larger disk."""
    if os.environ.get("LOCAL_PIPE_EMULATOR"):
        return "use a larger disk"
    known = instance(os.environ.get("PIPEMODE_INSTANCE_TYPE", ""))
    if known and known.local_storage:
        return "choose a sagemaker.instance_type with a larger local disk"
    return "raise sagemaker.volume_gb"


def gpu_doubt(instance_type: str) -> str | None:
    """What is known against a type on which the images are not sure to fail."""
    name = _NAME.fullmatch(instance_type)
    if not name or name["family"].partition("-")[0] not in ("g7", "g7e", "p6"):
        return None
    known = "TensorFlow 2.20 is reported to fail on such cards"
    if name["family"].startswith("p6"):
        known = "whether they run on such cards is not known"
    return (
        f"{instance_type} has Blackwell GPUs, and the images are built for earlier ones; {known}. "
        "The job tries each GPU first, and stops if that fails. ml.g5 and ml.g6 are safer choices."
    )


def _obstacle(name: re.Match[str], *, other_accelerator: bool) -> str:
    if "g" in name["options"] or (name["variant"] or "").startswith("gb"):
        return "has Arm CPUs"
    if name["family"] in ("p2", "p3", "p3dn"):
        # The cuDNN in the image holds code for compute capability 7.5 and later.
        return "has GPUs that are too old for cuDNN"
    return "has accelerators that are not NVIDIA's" if other_accelerator else ""
