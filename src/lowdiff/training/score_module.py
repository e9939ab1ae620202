"""The score network as a Lightning module."""

from copy import deepcopy
from itertools import count

import pytorch_lightning as pl
import torch
from torch import Tensor

from lowdiff.linalg import by_blocks
from lowdiff.losses import squared_errors
from lowdiff.networks import Network
from lowdiff.process import h
from lowdiff.rng import derive, stream
from lowdiff.training.basis import basis_rate, basis_step
from lowdiff.training.soap import Soap
from lowdiff.training.task import Task
from lowdiff.training.times import TABLE_SIZE, stratified, time_table

TIMES_A_STEP = 32
CALIBRATIONS = (4, 16, 64)
WARM_UP, FINAL_RATE = 50, 0.2
AVERAGING_POWER = 7


class ScoreModule(pl.LightningModule):
    """Fits V and f in s = (V f(V'x, t) - x) / h. Its batches are step numbers, which seed all that is random.

    Both are trained together for `basis_steps`. Then the rows are projected once, and a step no longer
    depends on D. `average` follows the weights of `network`; `kept` and `kept_basis` are the result.
    """

    basis: Tensor
    kept_basis: Tensor
    kept_loss: Tensor
    kept_step: Tensor
    start_losses: Tensor
    best_losses: Tensor
    times: Tensor
    variance: Tensor
    recent_loss: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.task = task
        self.network = task.network
        self.average, self.kept, self.start = (deepcopy(task.network).eval() for _ in range(3))
        self.register_buffer("basis", task.basis.float())
        self.register_buffer("kept_basis", self.basis.clone())
        self.register_buffer("kept_loss", torch.tensor(torch.inf))
        self.register_buffer("kept_step", torch.tensor(0))
        self.register_buffer("start_losses", torch.full(task.held.shape, torch.inf))
        self.register_buffer("best_losses", torch.full(task.held.shape, torch.inf))
        self.register_buffer("times", torch.zeros(TABLE_SIZE, 2))
        self.register_buffer("variance", torch.ones(()))
        self.register_buffer("recent_loss", torch.zeros(()))
        self.optimizer = Soap(self.network.parameters(), task.lr, task.weight_decay)
        self.codes: Tensor | None = None

    def configure_optimizers(self) -> Soap:
        return self.optimizer

    def on_fit_start(self) -> None:
        task, device = self.task, self.device
        self.rows, self.train_rows, self.held_rows = (
            x.to(device) for x in (task.rows, task.train, task.held)
        )
        self.labels = None if task.labels is None else task.labels.to(device, torch.float32)
        self.generator = torch.Generator(device)
        self.weights: list[Tensor] = list(self.network.parameters())
        self.averages: list[Tensor] = list(self.average.parameters())

    def begin(self) -> None:
        """Before the first step. Under a fixed V, the untrained network is a result to beat: a Gaussian fit."""
        self._calibrate()
        if self.task.keep_best and len(self.held_rows) and not self.task.basis_steps:
            self.start.load_state_dict(self.candidate().state_dict())
            self.start_losses.copy_(self.held_out_losses(self.start))

    def training_step(self, step: int) -> None:
        task, learning = self.task, step < self.task.basis_steps
        if 0 < step == task.basis_steps or (learning and step in CALIBRATIONS):
            self._calibrate()
        generator = self.generator.manual_seed(derive(task.seed, "training", step))
        t, weight = stratified(self.times, TIMES_A_STEP, generator)
        shape = (TIMES_A_STEP, task.batch_size // TIMES_A_STEP)
        index = self.train_rows[
            torch.randint(len(self.train_rows), shape, generator=generator, device=t.device)
        ]
        V = self.basis.detach().requires_grad_(learning)
        code = (
            task.loss.encode(self.rows[index].float(), V) if learning else self._all_codes()[index]
        )
        examples = task.loss.examples(code, V, t, generator)

        probes = task.penalty.probes(examples.u, t, generator) if task.penalty.strength else []
        inputs = [*examples.u, *probes]
        labels = self._labels(index, inputs)
        values = self.network(torch.cat(inputs, 1), t, *labels).split(
            [x.shape[1] for x in inputs], 1
        )
        f = torch.stack(values[:2])
        weight = weight * task.loss.weight(t) / h(t) ** 2
        total = loss = (weight * squared_errors(f, examples)).mean()
        if probes:
            penalty = task.penalty(examples.u, f, probes, list(values[2:]), t)
            total = loss + (weight * penalty).mean() * self.variance.clamp_max(1)
        total.backward()

        with torch.no_grad():
            self._update_network(step)
            self.recent_loss.lerp_(loss, max(0.02, 1 / (step + 1)))
            if learning:
                assert V.grad is not None
                rate = basis_rate(step, task.basis_steps)
                self.basis, self.codes = (
                    basis_step(V, V.grad, f, examples.target, weight, rate),
                    None,
                )

    def _update_network(self, step: int) -> None:
        rate = min((step + 1) / WARM_UP, 1 - (1 - FINAL_RATE) * step / self.task.steps)
        self.optimizer.param_groups[0]["lr"] = self.task.lr * rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.network.constrain()
        torch._foreach_lerp_(
            self.averages, self.weights, 1 - (step / (step + 1)) ** AVERAGING_POWER
        )

    def _labels(self, index: Tensor, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        """The labels of the rows behind the inputs. The fourth of these is moved along by one time."""
        if self.labels is None:
            return ()
        y = self.labels[index]
        parts = [y[:, : x.shape[1]].roll(int(i == 3), 0) for i, x in zip(count(), inputs)]
        return (torch.cat(parts, 1),)

    def _all_codes(self) -> Tensor:
        if self.codes is None:
            self.codes = by_blocks(
                lambda x: self.task.loss.encode(x.float(), self.basis), self.rows
            )
        return self.codes

    @torch.no_grad()
    def _calibrate(self) -> None:
        z = self._all_codes()[self.train_rows, : self.basis.shape[1]]
        for network in (self.network, self.average):
            network.calibrate(z, None if self.labels is None else self.labels[self.train_rows])
            network.constrain()
        self.variance.copy_(z.var(0, correction=0).mean())
        self.times.copy_(time_table(self.task.schedule, self.variance.item()))

    @torch.no_grad()
    def candidate(self) -> Network:
        """The averaged network as it stands, put back into its class."""
        network = deepcopy(self.average)
        network.constrain()
        return network

    @torch.no_grad()
    def held_out_losses(self, network: Network) -> Tensor:
        """The loss of each held-out row, with the same times and noise at every call."""
        generator = stream(self.task.seed, "validation", device=self.device)
        index = self.held_rows.repeat(-(-256 // len(self.held_rows)))
        labels = () if self.labels is None else (self.labels[index],)
        code, terms = self._all_codes()[index][None], []
        for t, weight in self.times[TABLE_SIZE // 32 :: TABLE_SIZE // 16, :, None, None, None]:
            examples = self.task.loss.examples(code, self.basis, t, generator)
            errors = squared_errors(network(examples.u, t, *labels), examples)
            terms.append(weight * self.task.loss.weight(t) / h(t) ** 2 * errors)
        return torch.cat(terms).view(-1, len(self.held_rows)).mean(0)

    def keep(self, network: Network, step: int, losses: Tensor | None) -> None:
        """Make this network and the current basis the result, unless it is clearly worse than the best so far.

        Clearly is by one standard error of the paired difference: a few rows cannot rank near ties, and among
        those the later weights are more often right. If their gain on the untrained network is both doubtful and
        slight, under two standard errors and 1%, they have fitted only noise, and that network is kept.
        """
        if losses is not None:
            excess, gain = losses - self.best_losses, self.start_losses - losses
            if excess.mean() < 0:
                self.best_losses.copy_(losses)
            elif self.task.keep_best and excess.mean() > _standard_error(excess):
                return
            if gain.mean() < torch.minimum(2 * _standard_error(gain), 0.01 * losses.mean()):
                network, step, losses = self.start, 0, self.start_losses
            self.kept_loss.copy_(losses.mean())
        self.kept.load_state_dict(network.state_dict())
        self.kept_basis.copy_(self.basis)
        self.kept_step.fill_(step)


def _standard_error(x: Tensor) -> Tensor:
    return x.std(correction=0) / len(x) ** 0.5
