"""A family's blocks of parameters as tensors with batch axes, and as one packed vector."""

import math
from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._families import Family


def expand_blocks(family: Family, blocks: Sequence[TensorVariable]) -> list[TensorVariable]:
    """Blocks in which one number may stand for many, at their full size."""
    return [
        block
        if block.type.shape[-len(shape) :] == shape
        else pt.broadcast_to(block, (*_batch_shape(block, len(shape)), *shape))
        for block, shape in zip(blocks, family.block_shapes, strict=True)
    ]


def pack_blocks(family: Family, blocks: Sequence[TensorVariable]) -> TensorVariable:
    """One float64 vector for each member of the blocks' joint batch."""
    return join_blocks(expand_blocks(family, blocks), family.block_shapes)


def join_blocks(blocks: Sequence[TensorVariable], shapes: Sequence[tuple[int, ...]]) -> TensorVariable:
    """Blocks that end in these shapes, flat and side by side as float64, with their leading axes broadcast."""
    flat = [flatten_block(block, shape) for block, shape in zip(blocks, shapes, strict=True)]
    if len(flat) > 1 and any(block.ndim > 1 for block in flat):
        rows = pt.add(*(pt.zeros((*_batch_shape(block, 1), 1)) for block in flat))
        flat = [block + rows for block in flat]
    return pt.concatenate(flat, axis=-1).astype("float64")


def flatten_block(block: TensorVariable, shape: tuple[int, ...]) -> TensorVariable:
    """With one last axis in place of those of `shape`."""
    return block if len(shape) == 1 else block.reshape((*_batch_shape(block, len(shape)), math.prod(shape)))


def _batch_shape(block: TensorVariable, core_ndim: int) -> list[int | TensorVariable]:
    return [
        block.shape[axis] if length is None else length
        for axis, length in enumerate(block.type.shape[: block.ndim - core_ndim])
    ]
