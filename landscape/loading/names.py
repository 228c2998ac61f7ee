"""What the words in a key or a file name say about the weights under it."""

import re

_AVERAGED = re.compile(r"(net)?[gd]?ema[gd]?|avg|averages?|averaged|swa|shadow|polyak|gs")
_SYNONYMS = {"critic": "discriminator"}


def words(text: str) -> list[str]:
    """`netG_ema2` gives net, g, ema, 2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def is_averaged(label: list[str]) -> bool:
    return any(_AVERAGED.fullmatch(word) for word in label)


def affinity(label: list[str], player: str) -> int:
    """How many letters of `label` spell the player's name, if all of its words are there, maybe shortened."""
    label = [_SYNONYMS.get(word, word) for word in (word.removeprefix("net") for word in label) if word]
    wanted = [_SYNONYMS.get(word, word) for word in words(player)]
    scores = [
        max((len(w) for w in label if w == name or (w.isalpha() and name.startswith(w))), default=0) for name in wanted
    ]
    return sum(scores) if all(scores) else 0


def named_after(label: list[str], players: list[str]) -> str | None:
    """The one player that `label` fits best."""
    scores = sorted((affinity(label, player), player) for player in players)
    best, player = scores[-1]
    return player if best and (len(scores) == 1 or scores[-2][0] < best) else None
