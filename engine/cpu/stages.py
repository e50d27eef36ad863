"""Cuts a loop's body into stages, each of which works one pass behind the one before it.

A processor looks only so far ahead. So in a long chain of roots, quotients or terms of a series it
mostly waits, unless the steps that stand side by side belong to different elements.
"""

from collections.abc import Callable, Collection

from argand.engine.cpu.assembler import Code, Register, Variable, type_of
from argand.engine.cpu.render import render
from argand.engine.ir.kernel import Body
from argand.engine.scalar.trace import Instruction

STAGE_CYCLES = 25
# Until the result is ready, roughly. The rest take one.
CYCLES = {"input": 0, "const": 0, "add": 3, "sub": 3, "mul": 3, "fma": 4, "div": 13}
ROOT_CYCLES = 20


class Pipeline:
    """The results and the guard come from stage `last`. Its first `last` passes give rubbish.

    The loads that are `cheap` are repeated in each stage that needs them. Others are in stage 0.
    """

    def __init__(
        self, code: Code, body: Body, lanes: int, cheap: Collection[int], staged: bool
    ) -> None:
        self._code, self._instructions, self._lanes = code, body.instructions, lanes
        self._wanted = [part for result in body.results for part in result]
        self._wanted += [] if body.guard is None else [body.guard]
        stages = _assign_stages(body) if staged else dict.fromkeys(body.instructions, 0)
        self.last = max(stages.values())
        needed = dict.fromkeys(self._wanted, self.last)
        self._stages: dict[int, int] = {}  # of what is computed only once
        for number, (op, _, args, detail) in body.instructions.items():
            if op == "input" and detail[0] not in cheap:
                self._stages[number] = 0
            elif args:
                self._stages[number] = stages[number]
            for arg in args:
                needed[arg] = max(needed.get(arg, 0), stages[number])
        self._handed_on = {
            (number, later): Variable(
                code.constant(type_of(body.instructions[number].dtype, lanes), 1)
            )
            for number, stage in self._stages.items()
            for later in range(stage + 1, needed[number] + 1)
        }

    def advance(self, load: Callable[[int, int], list[Register]]) -> dict[int, Register]:
        """One pass. `load(number, stage)` gives the parts of the elements that a stage is at."""
        registers = {place: variable.get() for place, variable in self._handed_on.items()}
        loaded: dict[tuple[int, int], list[Register]] = {}

        def get(number: int, stage: int) -> Register:
            if (number, stage) not in registers:
                registers[number, stage] = compute(self._instructions[number], stage)
            return registers[number, stage]

        def compute(instruction: Instruction, stage: int) -> Register:
            if instruction.op == "input":
                at, part = instruction.detail
                if (at, stage) not in loaded:
                    loaded[at, stage] = load(at, stage)
                return loaded[at, stage][part]  # type: ignore[no-any-return]
            args = [get(arg, stage) for arg in instruction.args]
            source = self._instructions[instruction.args[-1]] if args else instruction
            return render(self._code, instruction, args, source.dtype, self._lanes)

        for number, stage in sorted(self._stages.items(), key=lambda item: -item[1]):
            get(number, stage)
        for (number, stage), variable in self._handed_on.items():
            variable.set(registers[number, stage - 1])
        return {number: get(number, self.last) for number in self._wanted}


def _assign_stages(body: Body) -> dict[int, int]:
    """Each instruction comes as late as it can, so that little is handed on."""
    lead: dict[int, int] = {}  # cycles from its start to the end of the body
    for number, (op, _, args, detail) in reversed(body.instructions.items()):
        cycles = ROOT_CYCLES if detail in ("sqrt", "rsqrt") else CYCLES.get(op, 1)
        lead[number] = lead.get(number, 0) + cycles
        for arg in args:
            lead[arg] = max(lead.get(arg, 0), lead[number])
    longest = max(lead.values())
    count = round(longest / STAGE_CYCLES)
    return {number: (longest - cycles) * count // (longest + 1) for number, cycles in lead.items()}
