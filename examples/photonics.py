"""Photonic inverse design: shape a slab of glass so that it focuses a plane wave to a point."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize
import scipy.sparse as sp

import argand as ag

K = 2 * np.pi / 20  # the wavenumber: a wavelength in air is 20 cells
ABSORBER = 12  # cells
GLASS = 2.25  # permittivity


class Scene:
    """An n × n grid. The wave runs along the first axis, through the slab, to the focus."""

    def __init__(self, n: int) -> None:
        def stretch(at: np.ndarray) -> np.ndarray:  # complex lengths make the boundaries absorb
            depth = np.maximum(0, abs(at - (n - 1) / 2) - (n / 2 - ABSORBER)) / ABSORBER
            return 1 + 6j * depth**2

        slope = sp.eye_array(n + 1, n) - sp.eye_array(n + 1, n, k=-1)
        second = slope.T @ sp.diags_array(1 / stretch(np.arange(n + 1) - 0.5)) @ slope
        length = sp.diags_array(stretch(np.arange(n)))
        self.stiffness = (sp.kron(second, length) + sp.kron(length, second)).tocsr()
        self.mass = K**2 * np.outer(length.diagonal(), length.diagonal()).ravel()

        # One parameter for each cell of the slab. A blur keeps features wide enough to make.
        blur = sp.diags_array([1, 2, 3, 2, 1], offsets=range(-2, 3), shape=(n, n), dtype=float) / 9
        rows, cols = np.arange(n // 4, n // 2), np.arange(n // 7, n - n // 7)
        self.blur = sp.kron(blur.tocsr()[:, rows], blur.tocsr()[:, cols], format="csr")
        self.slab = np.outer(np.isin(range(n), rows), np.isin(range(n), cols)).ravel() * 1.0

        self.source = np.zeros(n * n, complex)
        self.source.reshape(n, n)[ABSORBER + 1] = 2 * K * length.diagonal()  # of amplitude 1
        self.focus = (3 * n // 4) * n + n // 2

    def permittivity(self, design: ag.Tensor, sharpness: ag.Tensor | float) -> ag.Tensor:
        return 1 + (GLASS - 1) * self.slab * ag.sigmoid(sharpness * (self.blur @ design))

    def field(self, permittivity: ag.Tensor) -> ag.Tensor:
        return ag.solve(self.stiffness - ag.diag(self.mass * permittivity), self.source)

    def loss(self, design: ag.Tensor, sharpness: ag.Tensor | float) -> ag.Tensor:
        return -(ag.abs(self.field(self.permittivity(design, sharpness))[self.focus]) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="cells along each side, from 60")
    parser.add_argument("--url", help="a server to run on, instead of this process")
    parser.add_argument("--picture", default="photonics.png")
    args = parser.parse_args()
    n, scene = args.size, Scene(args.size)

    with ag.connect(args.url) if args.url else ag.local() as client:
        objective = client.objective(scene.loss, np.zeros(scene.blur.shape[1]))
        design = objective.x0
        for sharpness in (4.0, 12.0, 40.0):  # from shades of grey to air or glass
            design = scipy.optimize.minimize(
                objective, design, (sharpness,), "L-BFGS-B", jac=True,
                bounds=scipy.optimize.Bounds(-1, 1), options={"maxfun": 15},
            ).x  # fmt: skip
        permittivity = scene.permittivity(ag.tensor(design), sharpness)
        glass, field = client.run(permittivity, scene.field(permittivity))
    gain = abs(field[scene.focus]) ** 2
    print(f"intensity at the focus: {gain:.1f} times the incoming wave's")

    figure, panels = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
    glass, field = (
        x.reshape(n, n).T[ABSORBER:-ABSORBER, ABSORBER:-ABSORBER] for x in (glass, field)
    )
    panels[0].imshow(glass, cmap="Blues", vmax=1.2 * GLASS)
    panels[1].imshow(field.real, cmap="RdBu", vmin=-(gain**0.5) / 1.5, vmax=gain**0.5 / 1.5)
    panels[2].imshow(abs(field) ** 2, cmap="inferno")
    titles = ["Designed glass", "Field, from the left", f"Intensity: {gain:.0f}× at the focus"]
    for panel, title in zip(panels, titles, strict=True):
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
