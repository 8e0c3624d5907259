"""Which networks the study trains, and on what."""

from dataclasses import dataclass, replace
from itertools import product

from firmsight.analysis.static.estimates import CONTEXT_BLOCKS
from firmsight.lab.timing.settings import PRESETS, Settings

PLAIN, LIKE_REAL, WITH_REAL = "plain", "like-real", "with-real"  # the datasets
CATREEN, ITHEMAL, TUNED, UNTUNED = "CATREEN", "Ithemal", "Ithemal, tuned", "Ithemal, untuned"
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
WITH_HAZARDS = "+ hazards"  # the last of those again, as it prices a run

Choice = tuple[str, str, str]  # a loss, an optimiser and a rate

_ADAPTIVE_RATE, _ADAPTIVE_SLOWING = 1e-2, 10
_ITHEMAL_RATE, _ITHEMAL_SLOWING = 0.1, 1.2


@dataclass(frozen=True)
class Scale:
    programs: int
    sequences: tuple[int, int, int]  # to train, validate and test on
    seeds: int
    width: int  # of the networks of table III; their embedding is twice as wide
    epochs: int
    sweep_width: int  # of those of tables I and II
    sweep_epochs: int
    ablation_epochs: int


FULL = Scale(
    1300, (10_000, 2000, 1000), seeds=3, width=256, epochs=20, sweep_width=48, sweep_epochs=10, ablation_epochs=2
)
QUICK = Scale(26, (200, 50, 100), seeds=1, width=16, epochs=1, sweep_width=8, sweep_epochs=1, ablation_epochs=1)


@dataclass(frozen=True)
class Trial:
    settings: Settings
    data: str = PLAIN
    context: int | None = CONTEXT_BLOCKS  # of the sequences drawn as in the paper; None for the whole dataset


def table_one(scale: Scale) -> dict[int, Trial]:
    training = _training(("sMAPE", "adam", "1e-3"))
    return {context: _catreen(scale.sweep_width, scale.sweep_epochs, context, **training) for context in CONTEXTS}


def table_two(scale: Scale) -> dict[tuple[str, Choice], Trial]:
    trials = {}
    for choice in product(LOSSES, OPTIMISERS, RATES):
        trials[CATREEN, choice] = _catreen(scale.sweep_width, scale.sweep_epochs, CONTEXT_BLOCKS, **_training(choice))
        trials[ITHEMAL, choice] = _ithemal(scale.sweep_width, scale.sweep_epochs, **_training(choice))
    return trials


def table_three(scale: Scale, best: dict[str, Choice]) -> dict[tuple[str, int], Trial]:
    """As in the paper, each network takes its `best` of table II, and untuned Ithemal the settings of its authors."""
    authors = {"optimiser": "sgd", "learning_rate": _ITHEMAL_RATE, "slowing": _ITHEMAL_SLOWING, "full_rate_epochs": 2}
    authors |= {"embedding": scale.width, "word2vec": False, "tune_embedding": True}
    trials = {}
    for seed in range(scale.seeds):
        trials[CATREEN, seed] = _catreen(
            scale.width, scale.epochs, CONTEXT_BLOCKS, seed=seed, **_training(best[CATREEN])
        )
        trials[TUNED, seed] = _ithemal(scale.width, scale.epochs, seed=seed, **_training(best[ITHEMAL]))
        trials[UNTUNED, seed] = _ithemal(scale.width, scale.epochs, mape_share=1, seed=seed, **authors)
    return trials


def ablation(scale: Scale) -> dict[str, Trial]:
    catreen, learned = (replace(PRESETS[name], epochs=scale.ablation_epochs) for name in ("default", "learned"))
    steps = [
        (catreen, PLAIN),
        (catreen, LIKE_REAL),
        (catreen, WITH_REAL),
        (replace(learned, sees_arrivals=False, transformer=False), WITH_REAL),
        (replace(learned, transformer=False), WITH_REAL),
        (learned, WITH_REAL),
    ]
    return {name: Trial(settings, data, None) for name, (settings, data) in zip(ABLATION, steps, strict=True)}


def _training(choice: Choice) -> dict[str, object]:
    loss, optimiser, rate = choice
    first_rate, slowing = (_ADAPTIVE_RATE, _ADAPTIVE_SLOWING) if rate == "adaptive" else (float(rate), 1)
    return {
        "mape_share": float(loss == "MAPE"),
        "optimiser": optimiser,
        "learning_rate": first_rate,
        "slowing": slowing,
    }


def _catreen(width: int, epochs: int, context: int, **changes: object) -> Trial:
    widths = dict.fromkeys(("instruction_width", "block_width", "sequence_width", "dense_width"), width)
    chosen = {**widths, "embedding": 2 * width, "epochs": epochs, "label_every_block": False, **changes}
    return Trial(replace(PRESETS["paper"], **chosen), PLAIN, context)  # type: ignore[arg-type]


def _ithemal(width: int, epochs: int, **changes: object) -> Trial:
    return _catreen(width, epochs, 0, sequence_width=0, **changes)
