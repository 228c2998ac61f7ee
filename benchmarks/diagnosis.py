"""What health, diagnosis, kinks, recordings and watching cost, against the plain work."""

import statistics
import tempfile

import torch
from baseline import critic_loss, generator_loss
from common import add_cases, begin, header, open_case, parser, row, seconds, timed

import landscape as ls


def median_time(work, rounds=3):
    work()
    return statistics.median(timed(work)[0] for _ in range(rounds))


def plain_gradient(case, game):
    """Both players' gradients on the whole sample, as a script computes them."""
    generator, critic = case.plain_networks(case.end).values()

    def compute():
        for batch in game.batches:
            fake = generator(batch.latent)
            generator_loss(critic, fake, game.objective.loss).backward()
            critic_loss(critic, batch.real, fake.detach(), game.objective.loss).backward()

    return compute


def product_time(game, at, kinks):
    operator = ls.jacobian(game, at, kinks=kinks)
    vector = torch.randn(operator.shape[0]).numpy()
    return median_time(lambda: operator.rmatvec(vector))


def diagnosis_row(case, samples):
    game = case.on(samples)
    unit = median_time(plain_gradient(case, game))
    health, _ = timed(ls.health, case.on(samples), case.end, case.start)
    diagnosis, _ = timed(ls.diagnose, game, case.end, case.start, progress=False)
    pointwise, with_kinks = (product_time(game, case.end, kinks) for kinks in (False, True))
    costs = [f"{seconds(time)}, or {time / unit:.0f} gradients" for time in (health, diagnosis)]
    row(case.name, seconds(unit), *costs, f"{with_kinks / pointwise:.2f}×")


def usual_loop(case, steps):
    """The loop of PyTorch's DCGAN example, on the case's networks."""
    generator, critic = case.plain_networks(case.end).values()
    optimizers = [torch.optim.Adam(n.parameters(), 2e-4, (0.5, 0.999)) for n in (generator, critic)]
    batches, loss = case.game.batches[:-1], case.game.objective.loss
    for step in range(steps):
        real, latent, *_ = batches[step % len(batches)]
        fake = generator(torch.randn_like(latent))
        optimizers[1].zero_grad()
        critic_loss(critic, real, fake.detach(), loss).backward()
        optimizers[1].step()
        optimizers[0].zero_grad()
        generator_loss(critic, fake, loss).backward()
        optimizers[0].step()


def recording_rows(case, options):
    iterations = 4
    recorded = ls.record(lambda: usual_loop(case, 100), iterations, device=options.device)
    built = case.on(recorded.samples)
    header("Recorded game", "From `gan`", "Recorded", "Ratio")
    for name, cost in (
        ("The field", lambda game: median_time(lambda: ls.field(game))),
        ("A product with kinks", lambda game: product_time(game, None, kinks=True)),
    ):
        theirs, ours = cost(built), cost(recorded)
        row(name, seconds(theirs), seconds(ours), f"{ours / theirs:.2f}×")


def watching_rows(case, longest):
    """A short run shows what recording costs. Snapshots come at the default spacing."""

    def watched(steps):
        with tempfile.TemporaryDirectory() as out, ls.watch(out):
            usual_loop(case, steps)

    header("Watched run", "Plain", "Watched", "Overhead")
    for steps in (30, longest):
        plain, ours = timed(usual_loop, case, steps)[0], timed(watched, steps)[0]
        row(f"{steps:,} steps", seconds(plain), seconds(ours), f"{ours / plain - 1:.1%}")


def main():
    arguments = parser(__doc__)
    add_cases(arguments, ["cifar10-nsgan"])
    arguments.add_argument("--samples", type=int, default=512)
    arguments.add_argument("--steps", type=int, default=2500, help="of the watched run")
    options = arguments.parse_args()
    begin(options)
    cases = [open_case(name, options) for name in options.cases]
    header("Diagnosis", "A plain gradient", "`health`", "`diagnose`", "A product with kinks")
    for case in cases:
        diagnosis_row(case, options.samples)
    recording_rows(cases[0], options)
    watching_rows(cases[0], options.steps)


if __name__ == "__main__":
    main()
