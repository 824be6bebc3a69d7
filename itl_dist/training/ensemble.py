"""The state of the training loop: members of an average, and how it does on held-out rows."""

from dataclasses import dataclass

from itl_dist.model.kernel_model import KernelModel
from itl_dist.training.averaging.members import average
from itl_dist.training.rounds.networks import TrainedNetwork
from itl_dist.training.rounds.stage import Stage
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.trials import Attempt
from itl_dist.training.tuning.tuner import Tuned


@dataclass(frozen=True)
class Ensemble:
    """So many kernel ``members`` of ``spec``, averaged with any networks.

    ``kernels`` has each member's model on each fold in turn, and ``tuned`` the search that gave the
    first. Both are missing, as is ``attempt``, if no rows are held out. Once a kernel has been
    solved on the workers' blocks, it is a ``stage``. A round on the errors of an average makes one
    stage of all its members, so that there are no networks apart from it.
    """

    spec: Spec
    members: int = 1
    kernels: tuple[KernelModel, ...] = ()
    tuned: Tuned | None = None
    attempt: Attempt | None = None
    stage: Stage | None = None
    rounds: int = 1
    tree_sizes: tuple[float, ...] = ()
    """For the next round, each tree part's share of its most leaves."""
    networks: tuple[TrainedNetwork, ...] = ()
    network_models: tuple[KernelModel, ...] = ()
    network_share: float = 0.0
    network_training: float = 1.0

    def with_networks(self, kernels: list[KernelModel]) -> KernelModel:
        """The average of these kernel members and the networks."""
        return averaged(kernels, list(self.network_models), self.network_share)


def averaged(kernels: list[KernelModel], networks: list[KernelModel], share: float) -> KernelModel:
    """The mean of the kernels and that of any networks, of which the latter has this share."""
    if not networks:
        return average(kernels, [1 / len(kernels)] * len(kernels))
    kernels = kernels if share < 1 else []
    shares = [(1 - share) / len(kernels) for _ in kernels] + [share / len(networks)] * len(networks)
    return average([*kernels, *networks], shares)
