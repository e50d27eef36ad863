"""One record for each op, by name."""

from . import binary, formats, linalg, lists, reductions, shapes, unary

RECORDS = {
    record.name: record
    for group in (unary, binary, lists, formats, shapes, reductions, linalg)
    for record in group.RECORDS
}
