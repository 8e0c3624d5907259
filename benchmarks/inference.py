"""CATREEN on distinct contexts, against the same network fed one sequence at a time. Needs the [lab] extra."""

import random
import time

from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.catalogue import load_board
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.timing.dataset import Recipe
from firmsight.lab.timing.labelling import label_program
from firmsight.timing.model import BlockSequence
from firmsight.timing.selection import sequence_timer

PROGRAMS, ALONE = 60, 500
BOARD = load_board("cortex-m7")


def distinct_passages(network):
    recipe, passages = Recipe("cortex-m7", PROGRAMS, 10**6, network.card.context, DEFAULT_MIX), {}
    for number in range(PROGRAMS):
        program = label_program(recipe, BOARD, ("zig",), number)
        blocks = lay_out(program.blocks)
        tokens = [tuple(map(network.token_numbers, block.instructions)) for block in blocks]
        for sequence in program.sequences:
            *context, last = (blocks[each] for each in sequence)
            passages[tuple(tokens[each] for each in sequence)] = BlockSequence(tuple(context), (last,))
    return list(passages.values())


def one_at_a_time(network, passage):
    """As in the paper: every instruction and block of the sequence goes through its LSTM, in batches of its own."""
    path = (*passage.context, *passage.body)
    blocks = [block.instructions for block in path]
    instruction_stage, block_stage, _ = network.stages
    vectors = instruction_stage.run([network.token_numbers(each) for block in blocks for each in block], None)
    rows = iter(range(len(vectors)))
    vectors = block_stage.run([[next(rows) for _ in block] for block in blocks], vectors)
    return network.cycles_per_instruction([[path.index(block) for block in path]], vectors)[0, 0] * len(blocks[-1])


if __name__ == "__main__":
    passages = distinct_passages(sequence_timer("catreen", BOARD))
    network = sequence_timer("catreen", BOARD)  # one that has encoded nothing yet
    start = time.perf_counter()
    together = network.estimate(passages)
    each_together = (time.perf_counter() - start) / len(passages)

    chosen = random.Random(0).sample(range(len(passages)), ALONE)
    start = time.perf_counter()
    alone = [one_at_a_time(network, passages[number]) for number in chosen]
    each_alone = (time.perf_counter() - start) / ALONE

    assert all(abs(cycles - together[number]) < 0.51 for number, cycles in zip(chosen, alone, strict=True))
    print(f"{len(passages):,} distinct contexts: {each_together * 1e6:.0f} us each, against {each_alone * 1e6:.0f} us")
    print(f"{each_alone / each_together:.0f}x as fast as one sequence at a time")
