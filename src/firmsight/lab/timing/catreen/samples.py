"""Turns a dataset's assembly text into the token numbers and batches that the network trains on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from gensim.models import Word2Vec
from numpy.typing import NDArray

from firmsight.firmware.assembly import parse
from firmsight.lab.timing.catreen.network import Batch
from firmsight.lab.timing.dataset import ProgramSamples
from firmsight.timing.learned.tokens import UNKNOWN, Tokens, Vocabulary, tokens_of

_RAREST_TOKEN = 5  # rarer ones become UNKNOWN, which so gets trained too
_WORD2VEC_BLOCKS = 40_000
_BATCH_SEQUENCES, _DRAW_SEQUENCES = 80, 20
_SEQUENCES_FOR_A_DRAW, _MOST_DRAWS = 150, 4
_HEAVIEST_WEIGHT = 10.0
_KEPT_TOGETHER = 12


@dataclass(frozen=True)
class Encoded:
    samples: ProgramSamples
    blocks: list[tuple[tuple[int, ...], ...]]
    labels: list[NDArray[np.float32]]  # for each sequence, a row of Labels for each block


@dataclass(frozen=True)
class Labels:
    """The tensors have an entry for each block of each sequence in a batch."""

    instructions: torch.Tensor
    median_cycles: torch.Tensor
    mean_cycles: torch.Tensor
    context: torch.Tensor  # the share of the sequence that has been read
    frequency: torch.Tensor  # of the sequence, against the others of its program
    instruction_cycles: list[list[float]]  # for each block of the batch


Choice = tuple[Encoded, int]  # one sequence of a program


def tokenised(program: ProgramSamples) -> list[tuple[Tokens, ...]]:
    return [tuple(tokens_of(parse(text)) for text in block) for block in program.blocks]


def vocabulary_of(programs: Sequence[ProgramSamples]) -> Vocabulary:
    texts = Counter(text for program in programs for block in program.blocks for text in block)
    counts: Counter[str] = Counter()
    for text, count in texts.items():
        for token in tokens_of(parse(text)):
            counts[token] += count
    return Vocabulary([UNKNOWN, *sorted(token for token, count in counts.items() if count >= _RAREST_TOKEN)])


def word2vec(programs: Sequence[ProgramSamples], vocabulary: Vocabulary, size: int, seed: int) -> NDArray[np.float32]:
    """A vector within [-1, 1] for each token. A block is a sentence."""
    blocks = [block for program in programs for block in program.blocks]
    drawn = blocks[:: len(blocks) // _WORD2VEC_BLOCKS + 1]
    sample = [[token for text in block for token in tokens_of(parse(text))] for block in drawn]
    sentences = [
        vocabulary.tokens,
        *([token if token in vocabulary else UNKNOWN for token in block] for block in sample),
    ]
    vectors = Word2Vec(sentences, vector_size=size, min_count=1, seed=seed, workers=1).wv[vocabulary.tokens]
    # Registers come out nearly alike, yet timing turns on telling them apart. Whitening spreads them.
    left, _, right = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    vectors = left @ right
    return np.asarray(vectors / np.abs(vectors).max(axis=1, keepdims=True), np.float32)


def encode(programs: Sequence[ProgramSamples], vocabulary: Vocabulary) -> list[Encoded]:
    return [
        Encoded(program, [tuple(map(vocabulary.numbers, block)) for block in tokenised(program)], _labels(program))
        for program in programs
        if program.sequences
    ]


def _labels(program: ProgramSamples) -> list[NDArray[np.float32]]:
    """Label every block of a sequence, not just the last: the LSTM passes them all anyway.

    The start of a sequence is the end of others. It takes the median of the most frequent, and their joint mean.
    """
    endings: dict[tuple[int, ...], list[float]] = {}  # median, total cycles and executions
    for number in np.argsort(program.executions, kind="stable")[::-1].tolist():
        sequence, executions = tuple(program.sequences[number]), program.executions[number]
        for start in range(len(sequence)):
            ending = endings.setdefault(sequence[start:], [program.median_cycles[number], 0, 0])
            ending[1] += program.mean_cycles[number] * executions
            ending[2] += executions
    labels = []
    usual_executions = fmean(program.executions)
    for number, sequence in enumerate(map(tuple, program.sequences)):
        rows = []
        frequency = min(program.executions[number] / usual_executions, _HEAVIEST_WEIGHT)
        for end, block in enumerate(sequence, 1):
            median, total, count = endings.get(sequence[:end], (0, 0, 0))  # none at the very start of a run
            if end == len(sequence):
                median, total, count = program.median_cycles[number], program.mean_cycles[number], 1
            read = end / len(sequence) if count else 0
            rows.append((len(program.blocks[block]), median, total / max(count, 1), read, frequency))
        labels.append(np.array(rows, np.float32))
    return labels


def epoch_of(programs: Sequence[Encoded], rng: np.random.Generator) -> list[list[Choice]]:
    """An epoch's batches. A draw takes several sequences of one program: they share blocks, so they come cheap."""
    draws = [each for each in programs for _ in range(min(1 + len(each.labels) // _SEQUENCES_FOR_A_DRAW, _MOST_DRAWS))]
    batches: list[list[Choice]] = [[]]
    for program in (draws[number] for number in rng.permutation(len(draws))):
        if len(batches[-1]) >= _BATCH_SEQUENCES:
            batches.append([])
        count = min(_DRAW_SEQUENCES, 1 + len(program.labels) // 3)  # neighbours overlap, so a third has it all
        batches[-1] += [(program, number) for number in rng.permutation(len(program.labels))[:count].tolist()]
    return batches


def plain_batches(programs: Sequence[Encoded], size: int, rng: np.random.Generator | None) -> list[list[Choice]]:
    """Every sequence once. With an `rng` they are shuffled, though a few of a program stay together to share blocks."""
    order = rng.permutation if rng else np.arange
    groups = [
        [(program, number) for number in numbers.tolist()]
        for program in programs
        for numbers in np.array_split(order(len(program.labels)), len(program.labels) // _KEPT_TOGETHER + 1)
    ]
    choices = [choice for number in order(len(groups)) for choice in groups[number]]
    return [choices[start : start + size] for start in range(0, len(choices), size)]


def batch_of(choices: list[Choice], device: torch.device | None = None) -> tuple[Batch, Labels]:
    instructions: dict[tuple[int, ...], int] = {}
    rows: dict[tuple[str, int], int] = {}
    blocks: list[tuple[int, ...]] = []
    sequences, instruction_cycles = [], []
    for program, number in choices:
        samples = program.samples
        for block in samples.sequences[number]:
            if (samples.name, block) not in rows:
                rows[samples.name, block] = len(blocks)
                blocks.append(tuple(instructions.setdefault(each, len(instructions)) for each in program.blocks[block]))
                instruction_cycles.append(samples.instruction_cycles[block])
        sequences.append(tuple(rows[samples.name, block] for block in samples.sequences[number]))
    table = torch.from_numpy(np.concatenate([program.labels[number] for program, number in choices]))
    sizes, medians, means, contexts, frequencies = table.to(device).T
    labels = Labels(sizes, medians, means, contexts, frequencies, instruction_cycles)
    return Batch(list(instructions), blocks, sequences), labels
