"""What a user chooses: the programs of a dataset, the sizes of a timing network, and how it is trained."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_CONTEXT = 20


@dataclass(frozen=True)
class DatasetOptions:
    board: str | None
    programs: int  # of C, to generate
    assembly: int  # programs of random assembly, beside those
    seed: int
    mix: tuple[str, ...]  # changes to the default, such as "loop=4"
    real: str | None  # "packages", or a folder of programs
    context: int = DEFAULT_CONTEXT
    compilers: tuple[str, ...] = ()  # none for the default pair

    def file_name(self) -> str:
        """By which a later start of training finds the dataset that it made for itself."""
        parts = [Path(self.board or "").stem, str(self.programs), str(self.seed), *self.mix]
        real = Path(self.real or "").name
        if real:
            parts.append(real)
        if self.assembly:
            parts.append(str(self.assembly))
        return "-".join(parts) + ".parquet"


@dataclass(frozen=True)
class Settings:
    """These names are stored in cards and checkpoints, and their order too in the fingerprints of trials."""

    embedding: int = 64
    instruction_width: int = 64
    block_width: int = 160
    sequence_width: int = 96
    dense_width: int = 128
    dense_layers: int = 2
    history: int = 3  # see timing/learned/stages.py; the paper does without
    epochs: int = 5
    learning_rate: float = 4e-3
    decay: bool = True  # whether the rate falls to zero along a cosine
    weight_decay: float = 0.03
    # Of the epochs, the last: CATREEN minimises MAPE in place of sMAPE, and the transformer drops instruction_loss.
    mape_share: float = 0.6
    tune_embedding: bool = True
    instruction_loss: float = 1.0  # the weight of a label for each instruction, which the paper does without
    seed: int = 0
    # For the paper's study:
    word2vec: bool = True  # or else the embedding starts at random
    optimiser: str = "adam"  # or "sgd"
    slowing: float = 1.0  # without decay, the rate is divided by this after each epoch but the first few
    full_rate_epochs: int = 1
    label_every_block: bool = True  # of a sequence; the paper labels the last
    batch: int = 64  # sequences where the last block is labelled, or segments for the transformer
    # For the transformer:
    rich: bool = False  # whether the network is the transformer, and not CATREEN
    sees_arrivals: bool = True  # whether it is told the branch outcomes
    transformer: bool = True  # or else an LSTM over the same blocks takes the place of attention
    layers: int = 2
    span: int = 3  # the earlier blocks that each layer attends to

    @property
    def context(self) -> int:
        """The blocks that the transformer looks back over."""
        return self.layers * self.span


PRESETS = {
    "default": Settings(),  # the shipped CATREEN's
    "learned": Settings(
        embedding=128,
        instruction_width=80,
        block_width=128,
        sequence_width=96,
        epochs=12,
        learning_rate=3e-3,
        rich=True,
    ),
    "paper": Settings(
        embedding=512,
        instruction_width=256,
        block_width=256,
        sequence_width=256,
        dense_width=256,
        dense_layers=1,
        history=0,
        epochs=20,
        learning_rate=1e-4,
        decay=False,
        weight_decay=0,
        mape_share=0.0,
        tune_embedding=False,
        instruction_loss=0,
    ),
}
