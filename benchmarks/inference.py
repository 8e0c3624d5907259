"""CATREEN on distinct contexts, against the same network fed one sequence at a time. Needs the [lab] extra."""

import random
import time

from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.catalogue import load_board
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.timing.dataset import Recipe
from firmsight.lab.timing.labelling import label_program
from firmsight.timing.learned.network import MEDIAN
from firmsight.timing.model import BlockSequence
from firmsight.timing.selection import sequence_timer

PROGRAMS = 60
ALONE = 500
BOARD = load_board("cortex-m7")


def distinct_sequences(network):
    recipe = Recipe("cortex-m7", PROGRAMS, 10**6, network.card.context, DEFAULT_MIX)
    by_tokens = {}
    for number in range(PROGRAMS):
        program = label_program(recipe, BOARD, ("zig",), number)
        blocks = lay_out(program.blocks)
        tokens = [tuple(map(network.token_numbers, block.instructions)) for block in blocks]
        for path in program.sequences:
            *context, last = (blocks[each] for each in path)
            by_tokens[tuple(tokens[each] for each in path)] = BlockSequence(tuple(context), (last,))
    return list(by_tokens.values())


def one_at_a_time(network, sequence):
    """As in the paper: every instruction and block of the sequence goes through its LSTM, in batches of its own."""
    path = sequence.path
    blocks = [block.instructions for block in path]
    instruction_stage, block_stage, _ = network.stages
    tokens = [network.token_numbers(each) for block in blocks for each in block]
    instruction_vectors = instruction_stage.run(tokens, None)
    block_rows = []
    first_row = 0
    for block in blocks:
        block_rows.append(list(range(first_row, first_row + len(block))))
        first_row += len(block)
    block_vectors = block_stage.run(block_rows, instruction_vectors)
    window = [path.index(block) for block in path]
    outputs = network.cycles_per_instruction([window], block_vectors)
    return outputs[0, MEDIAN] * len(blocks[-1])


if __name__ == "__main__":
    sequences = distinct_sequences(sequence_timer("catreen", BOARD))
    network = sequence_timer("catreen", BOARD)  # one that has encoded nothing yet
    start = time.perf_counter()
    together = network.estimate(sequences)
    each_together = (time.perf_counter() - start) / len(sequences)

    chosen = random.Random(0).sample(range(len(sequences)), ALONE)
    start = time.perf_counter()
    alone = [one_at_a_time(network, sequences[number]) for number in chosen]
    each_alone = (time.perf_counter() - start) / ALONE

    assert all(abs(cycles - together[number]) < 0.51 for number, cycles in zip(chosen, alone, strict=True))
    print(f"{len(sequences):,} distinct contexts: {each_together * 1e6:.0f} us each, against {each_alone * 1e6:.0f} us")
    print(f"{each_alone / each_together:.0f}x as fast as one sequence at a time")
