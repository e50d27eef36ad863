"""The native loop that plays a tape, and how a tape is spelled for it, in words of 64 bits.

A place is two words: the number of a block of memory, and an offset. Block ABSOLUTE starts at
address 0, so integers and the addresses of constants are places too.
"""

import enum

from argand.engine.cpu.assembler import I8, I64, PTR, Code, Pointer, Register, Variable
from argand.engine.cpu.crew import share
from argand.engine.cpu.system_code import is_within, microseconds, usual_float_mode

# The driver is given a list of arrays, and reads their addresses from the objects themselves,
# because asking NumPy for one takes longer than a small kernel. These follow an object's header.
ARRAY_DATA, LIST_LENGTH, LIST_ITEMS = 0, 0, 1

ABSOLUTE = -1
MOST_ARGUMENTS = 1020
PAUSE_MICROSECONDS = 20_000
WORK_PER_LOOK = 1 << 18  # between looks at the clock
STEP_WORK = 256  # of any step, however small

# An instruction starts with its kind.
CALL, JUMP, HOST_CALL, END = range(4)
# A call goes on with these words, and then a place for each argument.
KERNEL, CAREFUL, BOARD, HELPERS, WORK, FIRST_TASK, END_TASK, TASKS, ARGUMENTS, PLACES = range(1, 11)
NO_GUARD, NOT_COMPILED = 0, 1  # in place of the careful kernel's address
# A jump goes on with its distance, and then the place of a byte. It is taken if that is zero.
DISTANCE, FLAG, JUMP_WORDS = 1, 2, 4


class Stop(enum.IntEnum):
    """Why the driver came back."""

    PAUSE = 1
    HOST_CALL = HOST_CALL
    END = END
    GUARD = 4


STOPS = 8


def driver_code() -> Code:
    """Its frame is a list of the blocks and then the words, which it plays until it must stop.

    It returns 0 at the end, or else how many words it has gone on, times STOPS, plus a Stop.
    """
    code = Code()
    at, stop = Variable(code.constant(I64, 0)), Variable(code.constant(I64, 0))
    fields = _fields(code.frame.address)
    blocks = _words_at(fields.position(LIST_ITEMS))

    def address(block: Register) -> Register:
        return _fields(blocks.position(block).cast("inttoptr", PTR)).position(ARRAY_DATA)

    tape = _words_at(address(fields.position(LIST_LENGTH) - 1))
    frame = Pointer(code.stack(I64, 4 + MOST_ARGUMENTS), I64)
    work, start = Variable(code.constant(I64, 0)), Variable(code.constant(I64, 0))

    def place(words: Pointer) -> Register:
        block, offset = words.load(), words.position(1)
        return block.equals(ABSOLUTE).choose(offset, address(block.at_least(0)) + offset)

    def launch(step: Pointer, kernel: Register) -> None:
        frame.store(step.position(FIRST_TASK))
        frame.at(1).store(kernel.like(0))
        share(_words_at(step.position(BOARD)), kernel, frame, step.position(HELPERS))

    def call(step: Pointer) -> None:
        count = step.position(ARGUMENTS)
        frame.at(2).store(step.at(END_TASK).load(2))
        with code.loop(0, count) as number:
            frame.at(number + 4).store(place(step.at(number * 2 + PLACES)))
        with code.when(step.position(WORK) > WORK_PER_LOOK):
            start_clock()
        launch(step, step.position(KERNEL))
        careful = step.position(CAREFUL)
        with code.when(careful.differs(NO_GUARD) & frame.position(1).differs(0)):
            stop.set(careful.equals(NOT_COMPILED).choose(careful.like(Stop.GUARD), 0))
            with code.when(stop.get().equals(0)):
                launch(step, careful)
        at.set(stop.get().equals(0).choose(at.get() + count * 2 + PLACES, at.get()))
        work.set(work.get() + step.position(WORK))

    def start_clock() -> None:
        with code.when(start.get().equals(0)):  # a short run never asks for the time
            start.set(microseconds(code))

    def look_at_clock() -> None:
        work.set(work.get().like(0))
        start_clock()
        with code.when(stop.get().equals(0) & ~is_within(start.get(), PAUSE_MICROSECONDS)):
            stop.set(stop.get().like(Stop.PAUSE))

    with usual_float_mode(code), code.repeat() as leave_unless:
        step = tape.at(at.get())
        kind = step.load()
        with code.when(kind.equals(CALL)):
            call(step)
        with code.when(kind.equals(JUMP)):
            flag = Pointer(place(step.at(FLAG)).cast("inttoptr", PTR), I8).load()
            at.set(at.get() + flag.equals(0).choose(step.position(DISTANCE), JUMP_WORDS))
        with code.when(kind >= HOST_CALL):
            stop.set(kind)
        work.set(work.get() + STEP_WORK)
        with code.when(work.get() > WORK_PER_LOOK):
            look_at_clock()
        leave_unless(stop.get().equals(0))
    code.result = stop.get().differs(END).choose(at.get() * STOPS + stop.get(), 0)
    return code


def _words_at(address: Register) -> Pointer:
    return Pointer(address.cast("inttoptr", PTR), I64)


def _fields(python_object: Register) -> Pointer:
    return Pointer(Pointer(python_object, I8).at(object.__basicsize__).address, I64)
