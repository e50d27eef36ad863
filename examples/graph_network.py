"""A magnetic-Laplacian graph network, trained by PyTorch, learns to read the edges' directions."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
import torch

import argand as ag
import argand.torch

CLASSES, WIDTH, EDGES_PER_NODE, EPOCHS = 3, 16, 10, 100


class Network:
    """Any two nodes may be joined. Only the direction tells: edges run to the next class."""

    def __init__(self, nodes: int, rng: np.random.Generator) -> None:
        self.labels = rng.integers(CLASSES, size=nodes)
        self.known = nodes // 2  # the nodes after these are for testing
        features = rng.normal(0, 0.2, (CLASSES, WIDTH))[self.labels]
        self.features = rng.normal(features).astype("float32")

        ends = rng.integers(nodes, size=(2, EDGES_PER_NODE * nodes))
        backward = (self.labels[ends[0]] - self.labels[ends[1]]) % CLASSES == 1
        start, end = np.where(backward, ends[::-1], ends)
        # Each edge counts 1 in the real part, and +1 or -1 for its direction in the imaginary part.
        edges = sp.csr_array((np.full(len(start), 1 + 1j), (start, end)), (nodes, nodes))
        edges = edges + edges.conj().T
        scale = edges.real.sum(1).clip(1) ** -0.5
        self.weights = edges.real.astype("float32")
        self.weights.data *= scale.repeat(np.diff(edges.indptr)) * scale[edges.indices]
        self.directions = np.sign(edges.data.imag).astype("float32")

    def logits(self, charge: ag.Tensor, *matrices: ag.Tensor) -> ag.Tensor:
        """Each layer mixes a node's state with its neighbours', by H = I - the Laplacian."""
        phases = ag.exp(2j * np.pi * charge * self.directions)
        H = ag.with_values(self.weights, self.weights.data * phases)
        *layers, readout = matrices
        state = ag.tensor(self.features)
        for own, theirs in layers:
            mixed = state @ own + (H @ state) @ theirs
            state = ag.complex(ag.relu(ag.real(mixed)), ag.relu(ag.imag(mixed)))
        return ag.real(state @ readout)

    def loss(self, *parameters: ag.Tensor) -> ag.Tensor:
        chances = ag.softmax(self.logits(*parameters)[: self.known])
        return -ag.mean(ag.log(chances[np.arange(self.known), self.labels[: self.known]]))


def first_parameters(charge: float) -> list[torch.Tensor]:
    torch.manual_seed(0)
    shapes = [(2, WIDTH, WIDTH), (2, WIDTH, WIDTH), (WIDTH, CLASSES)]
    matrices = [torch.randn(shape, dtype=torch.complex64) / WIDTH**0.5 for shape in shapes]
    return [x.requires_grad_() for x in (torch.tensor(charge), *matrices)]


def train(client: ag.Client, network: Network, magnetic: bool) -> np.ndarray:
    """The test accuracy and the charge after each epoch. Without `magnetic` the charge stays 0."""
    loss = argand.torch.wrap(client.function(network.loss))
    logits = argand.torch.wrap(client.function(network.logits))
    charge, *_ = parameters = first_parameters(0.02 * magnetic)
    charge.requires_grad_(magnetic)
    optimiser, history = torch.optim.Adam(parameters, lr=0.01), []
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        loss(*parameters).backward()
        optimiser.step()
        right = logits(*parameters).argmax(1).numpy() == network.labels
        history.append((right[network.known :].mean(), charge.item()))
    return np.array(history).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20_000, help="nodes")
    parser.add_argument("--url", help="a server to run on, instead of this process")
    parser.add_argument("--picture", default="graph_network.png")
    args = parser.parse_args()
    network = Network(args.size, np.random.default_rng(0))

    with ag.connect(args.url) if args.url else ag.local() as client:
        (accuracy, charge), (plain, _) = train(client, network, True), train(client, network, False)
    print(f"test accuracy: {accuracy[-1]:.3f}, against {plain[-1]:.3f} without directions")
    print(f"charge: {charge[-1]:.3f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    left.plot(np.c_[accuracy, plain], label=["trained charge", "charge 0"])
    left.set(title="Test accuracy", xlabel="epoch")
    left.legend()
    right.plot(charge)
    right.set(title="Charge", xlabel="epoch")
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
