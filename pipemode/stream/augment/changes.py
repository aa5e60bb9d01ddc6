"""The changes that a user asked for, and one draw of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from pipemode.errors import ConfigError, TransformError, needs_extra
from pipemode.fields.base import OBJECT_DTYPES, Spec
from pipemode.stream.augment.flip import Flip
from pipemode.stream.functions.call import UserFunction
from pipemode.stream.functions.outputs import conform, spec_of
from pipemode.stream.sample import own_copy
from pipemode.stream.stacking import Buffers
from pipemode.wording import excerpt, suggest

if TYPE_CHECKING:
    from pipemode.stream.augment.pixels import Lighting, Movement

Role = Literal["image", "mask", "fixed"]
"""An image is moved and lit, a mask is only moved, and a fixed field is left alone."""

_RANGES = {
    "crop": (0.1, 1, "the least fraction of each side to keep"),
    "rotate": (0, 180, "the most degrees to turn either way"),
    "brightness": (0, 1, "the most to add to or take from a factor of 1"),
    "contrast": (0, 1, "the most to add to or take from a factor of 1"),
    "colour": (0, 1, "the most to add to or take from a factor of 1"),
    "speed": (0, 0.9, "the most to add to or take from a factor of 1"),
}
_LEAST_SIDE = 8
"""A smaller array is taken for a table of numbers."""


class _FrameBuffers(Buffers):
    """A batch frees so many changed frames at once that malloc would give their pages back."""

    least_bytes, most_spare = 32 << 10, 1024


def require_in_range(key: str, value: Any) -> None:
    low, high, meaning = _RANGES[key]
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        cause = f"{key} must be from {low} to {high}, not {excerpt(value)}"
        raise ConfigError(cause, f"give {meaning}")


@dataclass(frozen=True)
class Augmentation:
    flip: Flip | None
    crop: float
    rotate: float
    brightness: float
    contrast: float
    colour: float
    function: UserFunction | None
    roles: Mapping[str, Role]
    """What the user said of some fields."""
    usual_roles: Mapping[str, Role]
    """What their types say. A `map` may have made something else of such a field."""
    buffers: Buffers = field(default_factory=_FrameBuffers, init=False)

    def __post_init__(self) -> None:
        for key, amount in vars(self).items():
            if key in _RANGES:
                require_in_range(key, amount)
        for name, role in self.roles.items():
            if role not in get_args(Role):
                cause = f"{name!r} cannot be treated as {excerpt(role)}"
                raise ConfigError(cause, suggest(str(role), get_args(Role)))
        with needs_extra("opencv", "augment"):
            import pipemode.stream.augment.pixels  # noqa: F401

    @property
    def only_flips(self) -> bool:
        """Whether a frame has just two forms."""
        return self.flip is not None and not (self._needs_an_image or self.function)

    def draw(self, rng: np.random.Generator, flip: bool | None = None) -> "Change":
        """One change. `flip` decides what is otherwise left to chance."""
        from pipemode.stream.augment.pixels import Lighting, Movement

        # Always the same numbers in the same order, so that one setting does not shift the others.
        side, size, across, down, turn, *light = rng.uniform(-1, 1, 8).tolist()
        flipped = self.flip is not None and (side < 0 if flip is None else flip)
        kept = 1 - (1 - self.crop) * abs(size)
        reaches = self.brightness, self.contrast, self.colour
        factors = (1 + reach * drawn for reach, drawn in zip(reaches, light, strict=True))
        movement = Movement(flipped, kept, across, down, self.rotate * turn)
        return Change(self, movement, Lighting(*factors), int(rng.integers(2**63)))

    def check(self, specs: Mapping[str, Spec]) -> None:
        """Refuse what cannot be done to a frame with these fields, or would be a guess."""
        if self.flip:
            self.flip.check(specs)
        for name, role in self.roles.items():
            if role == "fixed":
                continue  # A map may have dropped it.
            if name not in specs:
                raise ConfigError(f"there is no field {name!r} to augment", suggest(name, specs))
            if not _is_grid(specs[name]):
                shape, dtype = specs[name]
                cause = f"{name!r} is {dtype} {shape}, which is no {role}"
                raise ConfigError(cause, "take it out of augment's `fields`")
        if self.flip or self._needs_an_image:
            for name, spec in specs.items():
                self._check_picture(name, spec)
        roles = {self.role(name, len(spec.shape)) for name, spec in specs.items()}
        lit = any((self.brightness, self.contrast, self.colour))
        if self._needs_an_image and roles.isdisjoint(["image"] if lit else ["image", "mask"]):
            raise ConfigError("there is no image to augment", "name one, as in fields: {x: image}")

    def role(self, name: str, axes: int) -> Role | None:
        return self.roles.get(name) or (self.usual_roles.get(name) if axes > 1 else None)

    @property
    def _needs_an_image(self) -> bool:
        return self.crop < 1 or any((self.rotate, self.brightness, self.contrast, self.colour))

    def _check_picture(self, name: str, spec: Spec) -> None:
        role, sides = self.role(name, len(spec.shape)), [size or _LEAST_SIDE for size in spec.shape]
        if role is None and _is_grid(spec) and sorted(sides)[-2] >= _LEAST_SIDE:
            raise ConfigError(
                f"{name!r} has the shape {spec.shape}, so it may be a picture that must move with "
                "the frames",
                f"tell augment, with fields: {{{name}: image}}, mask or fixed",
            )
        if role in ("image", "mask") and len(sides) > 2 and sides[-3] <= 4 < min(sides[-2:]):
            cause = f"{name!r} has the shape {spec.shape}, and augment needs channels last"
            raise ConfigError(cause, "reorder the axes after augmenting")


@dataclass(frozen=True)
class Change:
    """It does the same to every frame that it is given, and edits none. Threads share it."""

    augmentation: Augmentation
    movement: "Movement"
    lighting: "Lighting"
    seed: int
    """For the user's function."""

    def apply(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """All of one frame's values, changed."""
        changed = {name: self.built_in(name, values.__getitem__) for name in values}
        function = self.augmentation.function
        return _through(function, changed, self.seed) if function else changed

    def described(self) -> list[str]:
        """In a few words for what moves, and a few for light."""
        movement, asked = self.movement, self.augmentation
        moves = [
            ("flipped" if movement.flipped else "not flipped") * bool(asked.flip),
            f"crop {movement.kept:.2f}" * (asked.crop < 1),
            f"rotate {movement.degrees:+.1f}" * bool(asked.rotate),
        ]
        light = [f"{key} {by:.2f}" for key, by in asdict(self.lighting).items() if by != 1]
        return [text for parts in (moves, light) if (text := ", ".join(filter(None, parts)))]

    def built_in(self, name: str, get: Callable[[str], Any]) -> Any:
        """One of a frame's values, before the user's function. `get` gives them as they were."""
        return self.built_in_each(name, [get])[0]

    def built_in_each(self, name: str, frames: Sequence[Callable[[str], Any]]) -> list[Any]:
        """The same for several frames, each with a `get` of its own."""
        flip = self.augmentation.flip if self.movement.flipped else None
        values = [flip.mirrored(name, get) if flip else get(name) for get in frames]
        if not (role := self._changed_as(name, getattr(values[0], "ndim", 0))):
            return values
        changed = [self.augmentation.buffers.empty(one.shape, one.dtype) for one in values]
        self._fill(changed, values, role)
        return changed

    def built_in_together(self, name: str, get: Callable[[str], Any]) -> Any:
        """The same for many frames, whose values `get` gives as one array."""
        from pipemode.stream.augment.pixels import are_small

        flip, values = self.augmentation.flip, get(self.source_of(name))
        if flip and self.movement.flipped:
            values = flip.mirrored_together(name, values)
        if not (role := self._changed_as(name, values.ndim - 1)):
            return values
        if are_small(pictures := values if values.ndim > 3 else values[..., None]):
            moved = self.movement.apply_together(pictures, blend=role == "image")
            lit = self.lighting.apply_together(moved) if self._is_lit(role) else moved
            return lit.reshape(values.shape)
        changed = self.augmentation.buffers.empty(values.shape, values.dtype)
        self._fill(changed, values, role)
        return changed

    def _changed_as(self, name: str, axes: int) -> Role | None:
        """The field's role, unless this draw leaves its pixels as they are."""
        role = self.augmentation.role(name, axes)
        return role if role != "fixed" and (self.movement.changes or self._is_lit(role)) else None

    def _is_lit(self, role: Role | None) -> bool:
        return role == "image" and self.lighting.changes

    def _fill(self, changed: Any, frames: Any, role: Role) -> None:
        """A few at a time, so that what OpenCV allocates is used again, and stays in the cache."""
        moved = self.movement.apply_each(frames, blend=role == "image")
        for room, frame in zip(changed, moved, strict=True):
            room[...] = self.lighting.apply(frame) if self._is_lit(role) else frame

    def source_of(self, name: str) -> str:
        """The field from whose value this one's is made."""
        flip = self.augmentation.flip
        return flip.partner(name) if flip and self.movement.flipped else name


def _is_grid(spec: Spec) -> bool:
    return len(spec.shape) > 1 and spec.dtype not in OBJECT_DTYPES


def _through(function: UserFunction, values: dict[str, Any], seed: int) -> dict[str, Any]:
    returned = function({name: own_copy(value) for name, value in values.items()}, seed=(seed,))
    if not isinstance(returned, Mapping) or returned.keys() != values.keys():
        found = list(returned) if isinstance(returned, Mapping) else type(returned).__name__
        raise TransformError(
            f"{function.name}() returned {found}", "return the frame's dict, with the same keys."
        )
    checked = {}
    for name, value in values.items():
        try:
            checked[name] = conform(returned[name], spec_of(value), cast=True)
        except ValueError as error:
            raise TransformError(
                f"field {name!r} from {function.name}() {error}",
                "keep each field's shape and dtype, and change those in a map.",
            ) from None
    return checked
