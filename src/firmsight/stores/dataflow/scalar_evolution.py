"""How values change as a loop goes round."""

from dataclasses import dataclass

from firmsight.stores.dataflow.control_flow import Loop
from firmsight.stores.dataflow.function_info import FunctionInfo
from firmsight.stores.dataflow.linear_forms import LinearForm
from firmsight.stores.ir.module import Value

_MAX_STORES = 16


@dataclass(frozen=True)
class Stride:
    is_affine: bool  # whether it grows by the same amount each time
    step: int | None = None  # that amount, if it is a constant


_IRREGULAR = Stride(is_affine=False)
_INVARIANT = Stride(is_affine=True, step=0)
_UNKNOWN_STEP = Stride(is_affine=True)


class ScalarEvolution:
    def __init__(self, info: FunctionInfo) -> None:
        self._info = info
        self._change_depths: dict[Value, int] = {}  # of the innermost loop in which each value changes
        for instruction in info.instructions:
            if loop := info.flow.innermost_loops.get(instruction.block):
                self._change_depths[instruction] = self._change_depth(instruction, loop)

    def is_invariant(self, value: Value, loop: Loop) -> bool:
        return value.block not in loop.blocks or self._change_depths.get(value, 0) < loop.depth

    def stride(self, form: LinearForm, loop: Loop) -> Stride:
        terms = list(form.terms)
        if form.base:
            terms.append((form.base, 1))
        step = 0
        is_step_known = True
        for value, scale in terms:
            stride = self._stride_of_term(value, loop)
            if not stride.is_affine:
                return _IRREGULAR
            if stride.step is None:
                is_step_known = False
            else:
                step += stride.step * scale
        if not is_step_known:
            return _UNKNOWN_STEP
        return Stride(is_affine=True, step=step)

    def _stride_of_term(self, value: Value, loop: Loop) -> Stride:
        if self.is_invariant(value, loop):
            return _INVARIANT
        if value.opcode == "mul":
            return self._stride_of_product(value, loop)
        if value.opcode == "phi" and value.block is loop.header:
            return self._stride_of_induction_variable(value, loop)
        return _IRREGULAR

    def _stride_of_product(self, product: Value, loop: Loop) -> Stride:
        """As in row * width."""
        varying = [factor for factor in product.operands if not self.is_invariant(factor, loop)]
        if len(varying) != 1:
            return _IRREGULAR
        for term, _ in self._info.values.form(varying[0]).terms:
            if term.opcode != "phi" or not self._stride_of_term(term, loop).is_affine:
                return _IRREGULAR
        return _UNKNOWN_STEP

    def _stride_of_induction_variable(self, phi: Value, loop: Loop) -> Stride:
        values = self._info.values
        current = values.form(phi)
        from_latches = {values.form(incoming) for incoming in phi.operands if incoming.block in loop.blocks}
        if len(from_latches) != 1:
            return _IRREGULAR
        following = from_latches.pop()
        if following.base is not current.base:
            return _IRREGULAR
        change = following.minus(current)
        if not change.terms:
            return Stride(is_affine=True, step=change.offset)
        if all(self.is_invariant(term, loop) for term, _ in change.terms):
            return _UNKNOWN_STEP
        return _IRREGULAR

    def _change_depth(self, value: Value, loop: Loop) -> int:
        """`loop` is the innermost one around the value."""
        is_opaque_call = value.opcode == "call" and not value.is_intrinsic_call
        if value.opcode == "phi" or is_opaque_call:
            return loop.depth
        address = self._info.loaded_from(value)
        if address and self._is_written_in(address, loop):
            return loop.depth
        deepest_operand = max((self._change_depths.get(operand, 0) for operand in value.operands), default=0)
        return min(deepest_operand, loop.depth)

    def _is_written_in(self, address: LinearForm, loop: Loop) -> bool:
        stores = self._info.stores_by_address.get(address, [])
        return any(store.instruction.block in loop.blocks for store in stores[:_MAX_STORES])
