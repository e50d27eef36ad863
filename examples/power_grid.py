"""Power-grid state estimation: recover every bus's voltage from noisy meters, by Gauss-Newton."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp

import argand as ag

POWER_NOISE, MAGNITUDE_NOISE, ANGLE_NOISE = 0.01, 0.01, 0.002  # per unit, and radians
ANGLE_METERS = 50  # one bus in this many has one


def random_grid(buses: int, rng: np.random.Generator) -> sp.csr_array:
    """The admittance matrix of towns on a lattice: a spanning tree, and a third more lines."""
    side, towns = round(buses**0.5), np.arange(buses)
    east, south = rng.uniform(0.05, 0.2, buses) * (towns % side > 0), rng.uniform(0.05, 0.2, buses)
    lengths = sp.diags_array([east[1:], south[side:]], offsets=[1, side], format="csr")
    lines = lengths * (sp.csgraph.minimum_spanning_tree(lengths) + (lengths > 0.175) != 0)
    lines.data = 1 / (lines.data * (0.25 + 1j))
    return sp.diags_array((lines + lines.T).sum(1) + 0.02j) - lines - lines.T


def random_voltages(Y: sp.csr_array, rng: np.random.Generator) -> np.ndarray:
    """Near 1 per unit, and alike at neighbouring buses."""
    strength, noise = abs(Y), rng.standard_normal((Y.shape[0], 2))
    for _ in range(30):
        noise = strength @ noise / strength.sum(1)[:, None]
    magnitude, angle = (noise / abs(noise).max(0)).T
    return (1 + 0.08 * magnitude) * np.exp(0.5j * angle)


class Meters:
    """Noisy readings of power and voltage. A state is all the angles, then all the magnitudes."""

    def __init__(self, Y: sp.csr_array, V: np.ndarray, rng: np.random.Generator) -> None:
        self.Y, self.buses = Y, len(V)
        self.power = V * np.conj(Y @ V) + rng.normal(0, POWER_NOISE, 2 * len(V)).view(complex)
        noise = np.repeat([ANGLE_NOISE, MAGNITUDE_NOISE], len(V))
        has_meter = np.r_[np.arange(len(V)) % ANGLE_METERS == 0, np.ones(len(V))]
        self.state = has_meter * rng.normal(np.r_[np.angle(V), abs(V)], noise)
        self.weight = np.where(has_meter, noise**-2, 1)  # elsewhere, an angle within a radian of 0

    def voltages(self, state: ag.Tensor) -> ag.Tensor:
        return state[self.buses :] * ag.exp(1j * state[: self.buses])

    def loss(self, state: ag.Tensor) -> ag.Tensor:
        V = self.voltages(state)
        mismatch = ag.sum(ag.abs(V * ag.conj(self.Y @ V) - self.power) ** 2) / POWER_NOISE**2
        return mismatch + ag.sum(self.weight * (state - self.state) ** 2)

    def improve(self, state: ag.Tensor) -> tuple[ag.Tensor, ag.Tensor]:
        """The loss, and the state after one step."""
        V = self.voltages(state)
        own, others = ag.diag(V * ag.conj(self.Y @ V)), V[:, None] * ag.conj(self.Y * V)
        jacobian = ag.concat([1j * (own - others), (own + others) / ag.abs(V)], axis=1)
        gain = ag.real(jacobian.H @ jacobian) / POWER_NOISE**2 + ag.diag(self.weight)
        loss = self.loss(state)
        return loss, state - ag.solve(gain, ag.grad(loss, state) / 2)


def estimate(client: ag.Client, meters: Meters) -> tuple[np.ndarray, list[float]]:
    """The voltages, from a flat start, and the loss before each step."""
    improve = client.function(meters.improve)
    state, losses = np.repeat([0.0, 1.0], meters.buses), []
    for _ in range(6):
        loss, state = improve(state)
        losses.append(float(loss))
    return client.function(meters.voltages)(state), losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ybus", nargs="?", help="a file with an admittance matrix, per unit")
    parser.add_argument("--size", type=int, default=50_000, help="buses, if there is no file")
    parser.add_argument("--url", help="a server to run on, instead of this process")
    parser.add_argument("--picture", default="power_grid.png")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    Y = sp.csr_array(ag.load(args.ybus) if args.ybus else random_grid(args.size, rng))
    truth = random_voltages(Y, rng)
    meters = Meters(Y, truth, rng)

    with ag.connect(args.url) if args.url else ag.local() as client:
        V, losses = estimate(client, meters)
    raw, error = meters.state[len(V) :] - abs(truth), abs(V) - abs(truth)
    print(f"magnitudes: {raw.std() / error.std():.1f} times closer than their meters")
    print(f"angles: {np.angle(V / truth).std():.4f} rad from the truth")

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    left.semilogy(np.array(losses) / len(V), "o-")
    left.set(title="Weighted squared residual", xlabel="step", ylabel="per bus")
    middle.hist([raw, error], 60, histtype="step", label=["meters", "estimate"])
    middle.set(title="Error in magnitude", xlabel="per unit", ylabel="buses")
    middle.legend()
    right.plot(np.angle(truth), np.angle(V), ".", markersize=3)
    right.set(title="Angles, in radians", xlabel="true", ylabel="estimated")
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
