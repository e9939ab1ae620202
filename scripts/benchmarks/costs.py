"""What things cost, on one thread. Run nothing else meanwhile.

    python scripts/benchmarks/costs.py [PART ...]

The parts are: commands, scale, dimension, euler, samplers, questions, imputation (needs azula). Run the first two
first: a command's peak memory is counted from this process's own.
"""

import math
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from threadpoolctl import threadpool_limits

import lowdiff

BIN = Path(sys.executable).parent


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def trained(D, *overrides, seed=0, **options):
    problem = lowdiff.problem(ambient_dim=D, seed=seed, **options)
    plain = [] if options.get("noise_std") else ["data.normalize=false", "model.init=random"]
    return problem, lowdiff.fit(
        problem.rows, *plain, "model.latent_dim=4", *overrides, seed=seed, progress=False
    )


def dimension():
    """A default fit from a random V."""
    for D in (16, 4096):
        problem, model = trained(D)
        step = (
            1000
            * model.record.facts["training"]["train_seconds"]
            / model.record.config["trainer"]["max_steps"]
        )
        print(f"D = {D}: error {problem.score_error(model.score, 8192):.4f}, {step:.2f} ms a step")


def euler(n=2048, D=4096, steps=100):
    """Against eq. (4) as written, with the same network, in float32."""
    model = trained(D, "trainer.max_steps=50", "sampler=euler", f"sampler.steps={steps}", n=512)[1]
    V, f, eta = model.basis.float(), model.form.denoiser, 4.99 / steps

    def ambient():
        x = torch.randn(n, D)
        for k in range(steps):
            t = 5 - k * eta
            score = (f(x @ V, torch.full((1, 1), t)) @ V.T - x) / -math.expm1(-t)
            x = x + eta * (x / 2 + score) + math.sqrt(eta) * torch.randn(n, D)

    ours, theirs = seconds(lambda: model.sample(n, 0), 5), seconds(ambient, 1)
    print(f"{n} rows: {ours:.3f} s, ambient {theirs:.1f} s: {theirs / ours:.0f} times as fast")


def samplers():
    """Exact laws, with the exact score: multistep at 32 evaluations, and Euler at 1,000."""
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from laws import gaussian_divergence, mixture_tv

    from lowdiff.samplers import Euler, Multistep

    problem, own = (
        lowdiff.problem(latent_dim=1, ambient_dim=1),
        lowdiff.problem(latent="gaussian").truth.latent.variances[0],
    )
    for name, error, truth in (
        ("TV on a mixture", mixture_tv, problem.truth),
        ("KL on a Gaussian", gaussian_divergence, own),
    ):
        best, plain = (
            error(sampler, problem.schedule, truth)
            for sampler in (Multistep(32, False), Euler(1000))
        )
        print(f"{name}: {best:.2g} over {plain:.2g} = {best / plain:.2f}")


def questions():
    """Whole calls, with what they do in D dimensions before and after the loop."""
    for D in (64, 4096):
        problem, model = trained(D, "trainer.max_steps=50", noise_std=0.05, n=1024)
        x, theta = problem.rows[:256].double(), torch.randn(D).double()
        gappy = x[:8].masked_fill(torch.rand(8, D) < 0.5, math.nan)
        steered = model.draws(2048, 0, reward=lambda s: -(s**2), features=theta)
        calls = {
            "impute, 8 rows x 64 draws": lambda: model.impute(gappy, 0, 64),  # noqa: B023
            "log_prob, 256 rows": lambda: model.log_prob(x),  # noqa: B023
            "guided loop, 2,048 rows": lambda: steered.latents(0),  # noqa: B023
        }
        print(
            f"D = {D}: "
            + "; ".join(f"{name} {seconds(call):.3f} s" for name, call in calls.items())
        )


def imputation(rows=256, draws=16, D=256):
    """Beside azula's MMPS guidance, around the same trained score. Three cells of a row are seen, at d = 4."""
    import rivals
    from azula.denoise import Denoiser, DiracPosterior
    from azula.guidance.mmps import MMPSDenoiser
    from azula.linalg.covariance import IsotropicCovariance
    from azula.sample import DDPMSampler

    problem, model = trained(D, "trainer.max_steps=1500")
    true, seen = (
        problem.truth.rows(rows, torch.Generator().manual_seed(1)).float(),
        torch.zeros(rows, D).bool(),
    )
    seen.scatter_(1, torch.rand(rows, D).argsort(1)[:, :3], True)
    V, f = model.basis.float(), model.form.denoiser

    class Wrapped(Denoiser):
        schedule = staticmethod(lambda fraction: rivals.process(problem.schedule.time_at(fraction)))

        def forward(self, x, fraction):
            t = problem.schedule.time_at(fraction).reshape(1, 1)
            return DiracPosterior(f(x @ V, t) @ V.T / torch.exp(-t / 2))

    def theirs(steps, iterations):
        mask = seen.repeat(draws, 1)
        guided = MMPSDenoiser(
            Wrapped(),
            true.repeat(draws, 1) * mask,
            lambda x: x * mask,
            IsotropicCovariance(1e-6),
            iterations=iterations,
        )
        x = DDPMSampler(guided, steps=steps, silent=True)(torch.randn(draws * rows, D))
        return (x @ V @ V.T).view(draws, rows, D)

    calls = {
        f"MMPS, {s} steps, {i} iterations": lambda s=s, i=i: theirs(s, i)
        for s in (16, 48)
        for i in (1, 3)
    }
    gappy = true.masked_fill(~seen, math.nan)
    for s, p in ((16, 1), (16, 2), (16, 4), (48, None)):
        calls[f"lowdiff, {s} steps, {p or 'default'} particles"] = lambda s=s, p=p: model.impute(
            gappy, 0, draws, steps=s, particles=p
        )
    for name, call in calls.items():
        x = call()
        covered = ((x.amin(0) <= true) & (true <= x.amax(0)))[~seen].float().mean()
        error = (x.mean(0) - true)[~seen].square().mean().sqrt() / true.std()
        print(
            f"{name}: RMSE {error:.3f} std, coverage {covered:.2f} (0.88 is right), {seconds(call, 1):.2f} s"
        )


def command(*words):
    """Seconds and peak GB of a command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [BIN / words[0], *words[1:]], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def commands():
    with TemporaryDirectory() as folder:
        whole = command("lowdiff-train", f"hydra.run.dir={folder}/run")[0]
        ended = {
            name: Path(folder, "run", name).stat().st_mtime
            for name in ("samples.npy", "metrics.json")
        }
        assessing = ended["metrics.json"] - ended["samples.npy"]
        print(
            f"default run {whole:.1f} s, of which evaluation, figures and report {assessing:.1f} s"
        )
        for words in (
            ["python", "-c", "import torch"],
            ["lowdiff-train", "--help"],
            [
                "lowdiff-sample",
                f"run={folder}/run",
                "n=1000",
                f"out={folder}/x.npy",
                "overwrite=true",
            ],
        ):
            print(f"{words[0]}: {min(command(*words)[0] for _ in range(5)):.2f} s")
        for n in (100_000, 1_000_000):
            figures = command(
                "lowdiff-sample",
                f"run={folder}/run",
                f"n={n}",
                f"out={folder}/x.npy",
                "overwrite=true",
            )
            print("{:,} samples: {:.1f} s, {:.2f} GB".format(n, *figures))


def scale():
    """Whole runs with 500 steps, on synthetic data and on the same rows as a float32 file."""
    for n, D in ((100_000, 256), (1_000_000, 256), (10_000, 6554), (10_000, 65_536)):
        with TemporaryDirectory() as folder:
            common = ["lowdiff-train", "logger=csv", "trainer.max_steps=500"]
            synthetic = command(
                *common, f"data.n={n}", f"data.ambient_dim={D}", f"hydra.run.dir={folder}/a"
            )
            rows = f"lowdiff.problem(n={n}, ambient_dim={D}, noise_std=0.01).rows"
            command("python", "-c", f"import lowdiff, numpy; numpy.save('{folder}/x.npy', {rows})")
            file = command(
                *common, "data=file", f"data.path={folder}/x.npy", f"hydra.run.dir={folder}/b"
            )
            line = "n = {:,}, D = {:,}, {:.2f} GB: synthetic {:.0f} s, {:.2f} GB; file {:.0f} s, {:.2f} GB"
            print(line.format(n, D, 4 * n * D / 1e9, *synthetic, *file), flush=True)


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    os.environ.update(
        {f"WANDB_X_DISABLE_{name}": "true" for name in ("STATS", "META", "MACHINE_INFO", "VIEWER")}
    )
    parts = {
        part.__name__: part
        for part in (commands, scale, dimension, euler, samplers, questions, imputation)
    }
    torch.manual_seed(0)
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            print(f"{name}:", flush=True)
            parts[name]()
