"""How values change as a loop goes round."""

from dataclasses import dataclass

from firmsight.stores.dataflow.body import Body
from firmsight.stores.dataflow.flow import Loop
from firmsight.stores.dataflow.forms import Form
from firmsight.stores.ir.model import Value


@dataclass(frozen=True)
class Stride:
    is_affine: bool  # whether it grows by the same amount each time
    step: int | None = None  # that amount, if it is a constant


_IRREGULAR, _STILL = Stride(False), Stride(True, 0)


class Strides:
    def __init__(self, body: Body) -> None:
        self._body = body
        self._depths: dict[Value, int] = {}  # of the innermost loop in which each value changes
        for instruction in body.instructions:
            if depth := body.flow.depth(instruction.block):
                self._depths[instruction] = min(depth, self._depth_of_change(instruction, depth))

    def is_invariant(self, value: Value, loop: Loop) -> bool:
        return value.block not in loop.blocks or self._depths.get(value, 0) < loop.depth

    def of(self, form: Form, loop: Loop) -> Stride:
        step: int | None = 0
        for value, scale in (*form.terms, *([(form.base, 1)] if form.base else ())):
            stride = self._of_term(value, loop)
            if not stride.is_affine:
                return _IRREGULAR
            step = None if step is None or stride.step is None else step + stride.step * scale
        return Stride(True, step)

    def _of_term(self, value: Value, loop: Loop) -> Stride:
        forms = self._body.forms
        if self.is_invariant(value, loop):
            return _STILL
        if value.op == "mul":  # as in row * width
            varying = [each for each in value.operands if not self.is_invariant(each, loop)]
            is_scaled = len(varying) == 1 and all(
                term.op == "phi" and self._of_term(term, loop).is_affine for term, _ in forms.of(varying[0]).terms
            )
            return Stride(is_scaled)
        if value.op != "phi" or value.block is not loop.header:
            return _IRREGULAR
        now = forms.of(value)
        following = {forms.of(each) for each in value.operands if each.block in loop.blocks}
        if len(following) != 1 or (then := following.pop()).base is not now.base:
            return _IRREGULAR
        change = then.plus(now, -1)
        if not all(self.is_invariant(term, loop) for term, _ in change.terms):
            return _IRREGULAR
        return Stride(True, None if change.terms else change.offset)

    def _depth_of_change(self, value: Value, depth: int) -> int:
        if value.op == "phi" or (value.op == "call" and not value.callee.startswith("llvm.")):
            return depth
        if address := self._body.loaded_from(value):
            loop = self._body.flow.loops[value.block]
            if any(store.instruction.block in loop.blocks for store in self._body.writes.get(address, ())[:16]):
                return depth
        return max((self._depths.get(operand, 0) for operand in value.operands), default=0)
