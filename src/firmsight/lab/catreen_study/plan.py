"""Which networks the study trains, and on what."""

from dataclasses import dataclass, replace
from itertools import product

from firmsight.lab.settings import PRESETS, Settings

PLAIN, LIKE_REAL, WITH_REAL = "plain", "like-real", "with-real"  # the datasets
CATREEN, TUNED, UNTUNED = "CATREEN", "Ithemal, tuned", "Ithemal, untuned"
CONTEXTS = (0, 1, 5, 10, 20, 100)
LOSSES, OPTIMISERS, RATES = ("MAPE", "sMAPE"), ("sgd", "adam"), ("1e-3", "1e-4", "adaptive")
ABLATION = (
    "CATREEN, as shipped",
    "+ a mix like real code's",
    "+ real code",
    "+ rich tokens, and costs that add up",
    "+ arrivals",
    "+ Transformer-XL",
)

_ADAPTIVE_RATE, _ADAPTIVE_SLOWING = 1e-2, 10
_ITHEMAL_RATE, _ITHEMAL_SLOWING = 0.1, 1.2


@dataclass(frozen=True)
class Scale:
    programs: int
    sequences: tuple[int, int, int]  # to train, validate and test on
    seeds: int
    width: int  # of the networks of table III; their embedding is twice as wide
    sweep_width: int  # of those of tables I and II
    most_epochs: int


FULL = Scale(programs=1300, sequences=(10_000, 2000, 1000), seeds=3, width=256, sweep_width=48, most_epochs=20)
QUICK = Scale(programs=26, sequences=(200, 50, 100), seeds=1, width=16, sweep_width=8, most_epochs=1)


@dataclass(frozen=True)
class Trial:
    settings: Settings
    data: str = PLAIN
    context: int | None = 20  # of the sequences that are drawn as in the paper; None to train on the whole dataset


def table_one(scale: Scale) -> dict[int, Trial]:
    return {context: _catreen(scale, scale.sweep_width, context, learning_rate=1e-3) for context in CONTEXTS}


def table_two(scale: Scale) -> dict[tuple[str, str, str, str], Trial]:
    trials = {}
    for loss, optimiser, rate in product(LOSSES, OPTIMISERS, RATES):
        chosen = {"mape_share": float(loss == "MAPE"), "optimiser": optimiser, **_schedule(rate)}
        trials[CATREEN, loss, optimiser, rate] = _catreen(scale, scale.sweep_width, 20, **chosen)
        trials["Ithemal", loss, optimiser, rate] = _ithemal(scale, scale.sweep_width, **chosen)
    return trials


def table_three(scale: Scale) -> dict[tuple[str, int], Trial]:
    """With the settings that the paper found best, and for untuned Ithemal those of its authors."""
    authors = {"optimiser": "sgd", "learning_rate": _ITHEMAL_RATE, "slowing": _ITHEMAL_SLOWING, "full_rate_epochs": 2}
    authors |= {"embedding": scale.width, "word2vec": False, "tune_embedding": True}
    trials = {}
    for seed in range(scale.seeds):
        trials[CATREEN, seed] = _catreen(scale, scale.width, 20, seed=seed)
        trials[TUNED, seed] = _ithemal(scale, scale.width, mape_share=1, seed=seed)
        trials[UNTUNED, seed] = _ithemal(scale, scale.width, mape_share=1, seed=seed, **authors)
    return trials


def ablation(scale: Scale) -> dict[str, Trial]:
    catreen, learned = (
        replace(each, epochs=min(each.epochs, scale.most_epochs)) for each in (PRESETS["default"], PRESETS["learned"])
    )
    steps = [
        (catreen, PLAIN),
        (catreen, LIKE_REAL),
        (catreen, WITH_REAL),
        (replace(learned, sees_arrivals=False, transformer=False), WITH_REAL),
        (replace(learned, transformer=False), WITH_REAL),
        (learned, WITH_REAL),
    ]
    return {name: Trial(settings, data, None) for name, (settings, data) in zip(ABLATION, steps, strict=True)}


def _schedule(rate: str) -> dict[str, float]:
    if rate == "adaptive":
        return {"learning_rate": _ADAPTIVE_RATE, "slowing": _ADAPTIVE_SLOWING}
    return {"learning_rate": float(rate)}


def _catreen(scale: Scale, width: int, context: int, **changes: object) -> Trial:
    widths = dict.fromkeys(("instruction_width", "block_width", "sequence_width", "dense_width"), width)
    chosen = {**widths, "embedding": 2 * width, "epochs": scale.most_epochs, "label_every_block": False, **changes}
    return Trial(replace(PRESETS["paper"], **chosen), PLAIN, context)  # type: ignore[arg-type]


def _ithemal(scale: Scale, width: int, **changes: object) -> Trial:
    return _catreen(scale, width, 0, sequence_width=0, **changes)
