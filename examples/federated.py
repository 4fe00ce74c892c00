"""Federated averaging with Flower: clients train one classifier, and share only its weights.

    python federated.py server cnn.tflite --clients 2 --export trained.tflite &
    python federated.py client cnn.tflite a.npz &
    python federated.py client cnn.tflite b.npz

Each .npz file has the arrays x and y. It needs the package flwr, and listens only on loopback.
"""

import argparse
import os
from typing import Any

# Flower reads these as it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

import ferry
import flwr
import numpy as np

Weights = list[np.typing.NDArray[Any]]
BATCH = 32


def weights_of(trainer: ferry.Trainer) -> Weights:
    return [array for _name, array in trainer.weights]


class Client(flwr.client.NumPyClient):
    """Adds FedProx's pull towards the shared weights to each batch's gradients."""

    def __init__(self, model: str, data: str, pull: float) -> None:
        self.trainer = ferry.Trainer(model, "cce", learning_rate=0.05, clip_norm=5)
        self.pull = pull
        self.random = np.random.default_rng(0)
        with np.load(data) as arrays:
            self.x, self.y = arrays["x"], arrays["y"]

    def fit(self, parameters: Weights, config: Any) -> tuple[Weights, int, dict[str, Any]]:
        trainer = self.trainer
        trainer.set_weights(parameters)
        order = self.random.permutation(len(self.x))
        for first in range(0, len(order), BATCH):
            rows = order[first : first + BATCH]
            trainer.compute_gradients(self.x[rows], self.y[rows])
            each = zip(trainer.gradients, weights_of(trainer), parameters, strict=True)
            trainer.apply_gradients([g + self.pull * (w - shared) for (_, g), w, shared in each])
        return weights_of(trainer), len(order), {}

    def evaluate(self, parameters: Weights, config: Any) -> tuple[float, int, dict[str, Any]]:
        self.trainer.set_weights(parameters)
        self.trainer.fit(self.x, self.y, validation=(self.x, self.y), epochs=0)
        return self.trainer.history[0].validation_loss or 0, len(self.x), {}


def serve(address: str, given: argparse.Namespace) -> None:
    trainer = ferry.Trainer(given.model, "cce")

    def keep(_round: int, weights: Weights, _config: Any) -> None:
        trainer.set_weights(weights)

    strategy = flwr.server.strategy.FedAvg(
        min_fit_clients=given.clients,
        min_evaluate_clients=given.clients,
        min_available_clients=given.clients,
        initial_parameters=flwr.common.ndarrays_to_parameters(weights_of(trainer)),
        evaluate_fn=keep,
    )
    config = flwr.server.ServerConfig(num_rounds=given.rounds)
    flwr.server.start_server(server_address=address, config=config, strategy=strategy)
    trainer.export(given.export)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("role", choices=["server", "client"])
    parser.add_argument("model")
    parser.add_argument("data", nargs="?", help="a client's .npz file")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--clients", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pull", type=float, default=0.01)
    parser.add_argument("--export", default="federated.tflite")
    given = parser.parse_args()
    address = f"127.0.0.1:{given.port}"
    if given.role == "server":
        serve(address, given)
    elif not given.data:
        parser.error("a client needs its data")
    else:
        client = Client(given.model, given.data, given.pull).to_client()
        flwr.client.start_client(server_address=address, client=client, insecure=True)


if __name__ == "__main__":
    main()
