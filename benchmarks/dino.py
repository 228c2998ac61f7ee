"""DINOv2 scores of some runs' last checkpoints, beside those of real images."""

from common import add_cases, header, open_case, parser, row

import landscape as ls
from landscape.gans.scores import Scorer, Scoring
from landscape.runtime import private_randomness


def main():
    arguments = parser(__doc__)
    add_cases(arguments, ["cifar10-nsgan", "cifar10-wgan-gp"])
    arguments.add_argument("--samples", type=int, default=250)
    options = arguments.parse_args()
    cases = [open_case(name, options) for name in options.cases]
    game = cases[0].game
    scorer = Scorer(game, Scoring("dino", options.samples), progress=False)
    with private_randomness(0, game.device):
        scored_against, _ = game.source.draw(options.samples)
        _, other_rows = game.source.draw(options.samples, avoiding=scored_against)
    sets = {"Other real images": other_rows.real}
    sets |= {case.name: ls.generate(case.game, case.end, options.samples) for case in cases}
    header("Samples", "Fréchet distance", "Precision", "Recall")
    for name, images in sets.items():
        distance, precision, recall = scorer(images).values()
        row(name, f"{distance:,.0f}", f"{precision:.2f}", f"{recall:.2f}")


if __name__ == "__main__":
    main()
