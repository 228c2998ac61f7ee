"""How often `health` names a planted fault, raises a false alarm, and gives advice that helps."""

import hashlib
from dataclasses import replace
from pathlib import Path

import torch
import zoo
from common import parser

import landscape as ls

DAMAGE = 1.5  # a fault counts if its run scores this many times worse than the healthy one
BETTER = 0.8  # advice counts if it brings the score down to this share


def trained(recipe, data, root):
    """The run's folder and score. A run that is already there is not trained again."""
    folder = root / hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    score_file = folder / "score.txt"
    if not score_file.exists():
        score = zoo.train(recipe, data, folder)
        score_file.write_text(str(score))
    return folder, float(score_file.read_text())


def following(problem, recipe):
    """The recipe of somebody who does what the problem's advice says."""
    match problem.remedy:
        case "rates":
            return recipe.scaled(**problem.lr)
        case "momentum":
            return replace(recipe, momentum=0.0).scaled(**problem.lr)
        case "r1":
            return replace(recipe, r1=1.0)
        case "loss":
            return replace(recipe, loss="nsgan", sigmoid=False)
        case "dead-units":
            return replace(recipe, leaky=True)
        case "rescale-data":
            return replace(recipe, data_scale=1.0)
        case "augment":
            return replace(recipe, augment=True)
    return recipe  # the zoo's loop has no extragradient, so that advice counts as a miss


def main():
    options = parser(__doc__)
    options.add_argument("--part", choices=zoo.PARTS, default="test")
    options.add_argument("--runs", type=Path, default=Path("runs/zoo"), help="where runs are kept")
    options.add_argument("--no-advice", action="store_true", help="skip the second training")
    arguments = options.parse_args()
    torch.set_flush_denormal(True)  # saturated runs are full of them, and train three times slower
    data = zoo.Data(arguments.mnist, arguments.cifar10)
    alarms, named, caught, helped = [], [], [], []

    print("| Base | Planted | Score | Found | Advice | Score after |\n|---|---|---|---|---|---|")
    for base, recipes in zoo.PARTS[arguments.part].items():
        _, healthy_score = trained(recipes["healthy"], data, arguments.runs)
        for planted, recipe in recipes.items():
            folder, score = trained(recipe, data, arguments.runs)
            found = ls.health(zoo.game_of(recipe, data), folder)
            remedy = after = ""
            if planted in ("healthy", "young"):
                alarms.append(bool(found.problems))
            elif score < DAMAGE * healthy_score:
                planted += " (no damage, so left out)"
            else:
                named.append(planted in found.problems)
                caught.append(bool(found.problems))
                new_score = score
                if found.problems and not arguments.no_advice:
                    worst = found.details[found.problems[0]]
                    _, new_score = trained(following(worst, recipe), data, arguments.runs)
                    remedy, after = worst.remedy, f"{new_score:.3g}"
                helped.append(new_score < BETTER * score)
            print(
                f"| {base} | {planted} | {score:.3g} | {found.label} | {remedy} | {after} |",
                flush=True,
            )

    print(f"\nFalse alarms: {sum(alarms)} of {len(alarms)} healthy runs.")
    print(f"Broken runs: {len(named)}. An alarm: {sum(caught)}. The fault's name: {sum(named)}.")
    print(f"The advice helps in {sum(helped)}.")


if __name__ == "__main__":
    main()
