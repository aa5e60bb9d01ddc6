"""Solve electrostatics in random two-material media, and write each as an HDF5 file.

`epsilon` is the permittivity on a periodic grid. For a unit field applied along each axis in turn,
`field` holds three channels: how the material changes the potential (in units of 8 cells) and the
field's two components. They satisfy Gauss's law, div(epsilon E) = 0, in finite differences.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np

SIZE = 128
AXES = (0, 1)
WAVES = np.meshgrid(np.fft.fftfreq(SIZE), np.fft.rfftfreq(SIZE), indexing="ij")
LAPLACIAN = sum(4 * np.sin(np.pi * wave) ** 2 for wave in WAVES)
LAPLACIAN[0, 0] = np.inf  # The potential's mean is free, and stays 0.


def filtered(values, gain):
    return np.fft.irfft2(np.fft.rfft2(values) * gain)


def permittivity(rng):
    """Smooth grains with permittivity 4, in vacuum."""
    grains = filtered(rng.normal(size=(SIZE, SIZE)), np.exp(-60 * LAPLACIAN))
    return 2.5 + 1.5 * np.tanh(3 * grains / grains.std())


def gradient(potential):
    return np.stack([np.roll(potential, -1, axis) - potential for axis in AXES])


def charge(epsilon, field):
    """div(epsilon E), with E and epsilon taken on the faces between cells."""
    flux = [(epsilon + np.roll(epsilon, -1, axis)) / 2 * field[axis] for axis in AXES]
    return sum(flux[axis] - np.roll(flux[axis], 1, axis) for axis in AXES)


def solve(epsilon, applied):
    """The potential, by conjugate gradients with the vacuum's solution as preconditioner."""
    potential, direction, previous = np.zeros_like(epsilon), 0, 1
    residual = -charge(epsilon, applied)
    while np.abs(residual).max() > 1e-7:
        guess = filtered(residual, 1 / LAPLACIAN)
        progress = np.sum(residual * guess)
        direction, previous = guess + progress / previous * direction, progress
        response = -charge(epsilon, gradient(direction))
        step = progress / np.sum(direction * response)
        potential += step * direction
        residual -= step * response
    return potential


def write(path, rng):
    epsilon, channels = permittivity(rng), []
    for applied in np.eye(2):
        potential = solve(epsilon, applied)
        channels += [potential / 8, *-gradient(potential)]
    with h5py.File(path, "w") as file:
        file["epsilon"] = epsilon[..., None]
        file["field"] = np.stack(channels, -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=256, help="files, of 0.9 MB each")
    parser.add_argument("--validation", type=int, default=32)
    for seed, (channel, count) in enumerate(vars(parser.parse_args()).items()):
        folder = Path(__file__).parent / "data" / channel
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            write(folder / f"{number}.h5", np.random.default_rng([seed, number]))
        print(f"wrote {count} files to {folder}")


if __name__ == "__main__":
    main()
