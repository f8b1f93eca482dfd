"""The compiled loops of variable elimination over K-state nodes.

A step multiplies its factors and sums out its node's state c. The largest table that it takes in is its *main* child.
The nodes of its scope that any other factor depends on are *outer*, and the rest *inner*, so that

    table[outer, inner] = Σ_c weight[c, outer] × main[c, outer, inner].

Each table is stored with the inner nodes of the step that takes it in last, which makes that a sum of whole rows. It is
scaled to a first entry of 1, and its scale follows its last entry. The way back is the derivative of the way forward.
Only where their range could overflow do tables hold logarithms; the way back then carries probabilities.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compile import allocating_kernel, inlined, kernel, part, summing
from .._kernels.interactions import Interaction, largest_coupling, term_from_end

_SAFE_EXPONENT = 600.0
# Unsigned indices need no check for wrapping round, which lets loops vectorise.
_unsigned = np.uint64


class CategoricalSteps(NamedTuple):
    """The plan. Each `*_start` array divides the arrays after it among the steps."""

    order: np.ndarray
    n_states: np.ndarray  # of each step
    interaction: Interaction  # of the base class, so that these loops are compiled once for all forms
    scope_start: np.ndarray
    scope: np.ndarray
    is_outer: np.ndarray
    stride: np.ndarray  # in the step's own table
    size: np.ndarray
    offset: np.ndarray
    main: np.ndarray  # -1 for a step that takes in no table
    child_start: np.ndarray
    child: np.ndarray  # the other steps whose tables a step takes in
    edge_start: np.ndarray
    edge: np.ndarray  # the edges to later steps
    far_end: np.ndarray
    is_first: np.ndarray  # whether the step's node is the edge's first end


class StepScratch(NamedTuple):
    weight: np.ndarray  # (states, outer), flat
    joint: np.ndarray  # the probabilities of the same
    child_index: np.ndarray  # in a child's table, by outer
    outer_place: np.ndarray  # in the step's own table
    inner_place: np.ndarray
    row: np.ndarray
    stride_of: np.ndarray  # by step; zero between uses
    pair: np.ndarray  # an edge's factor, by the states of its ends
    paired_at: np.ndarray  # the coupling that `pair` holds


@allocating_kernel
def fill_strides(steps: CategoricalSteps) -> None:
    """Work out `is_outer` and `stride`."""
    needed_by = np.full(len(steps.order), -1)
    for step in range(len(steps.order)):
        for at in range(steps.edge_start[step], steps.edge_start[step + 1]):
            needed_by[steps.far_end[at]] = step
        for taken in steps.child[steps.child_start[step] : steps.child_start[step + 1]]:
            for at in range(steps.scope_start[taken], steps.scope_start[taken + 1]):
                needed_by[steps.scope[at]] = step
        needed_by[step] = step
        for at in range(steps.scope_start[step], steps.scope_start[step + 1]):
            steps.is_outer[at] = needed_by[steps.scope[at]] == step
        for turn in range(steps.child_start[step] - (steps.main[step] >= 0), steps.child_start[step + 1]):
            taken = steps.main[step] if turn < steps.child_start[step] else steps.child[turn]
            stride = 1
            for outer in range(2):
                for at in range(steps.scope_start[taken + 1] - 1, steps.scope_start[taken] - 1, -1):
                    if (needed_by[steps.scope[at]] == step) == outer:
                        steps.stride[at] = stride
                        stride *= steps.n_states[steps.scope[at]]


@kernel
def needs_logs(steps: CategoricalSteps, J: np.ndarray, span: float, crossing: np.ndarray) -> bool:
    """Whether a product could leave the range of a double. `crossing` is zeros, one a step.

    Two entries of a table differ by at most exp(Σ |J| × `span`), over the edges between its scope and the nodes that
    were summed out to make it. Fields do not enter: a state that they all but rule out may underflow.
    """
    for step in range(len(steps.order)):
        reach = crossing[steps.main[step]] if steps.main[step] >= 0 else 0.0
        for at in range(steps.child_start[step], steps.child_start[step + 1]):
            reach += crossing[steps.child[at]]
        for at in range(steps.edge_start[step], steps.edge_start[step + 1]):
            strength = largest_coupling(steps.interaction, J, steps.edge[at]) * span
            reach += strength
            crossing[steps.far_end[at]] -= strength
        if reach > _SAFE_EXPONENT / 2:
            return True
        crossing[step] += reach
    return False


@kernel
def fill_tables(
    steps: CategoricalSteps,
    J: np.ndarray,
    b: np.ndarray,
    first: int,
    stop: int,
    logs: bool,
    tables: np.ndarray,
    work: StepScratch,
) -> float:
    """Fill these steps' tables, and return their part of log Z. The last entry of `tables` is an empty product."""
    log_z = 0.0
    for step in range(first, stop):
        n_outer, n_inner, top = _prepare(steps, J, b, step, logs, tables, work)
        count = steps.n_states[step]
        main, main_stride = _main_place(steps, step, tables)
        scale = 0.0
        for outer in range(n_outer):
            source = main + work.child_index[outer]
            place = _unsigned(steps.offset[step] + work.outer_place[outer])
            if logs:
                _add_exponentials(work.weight[outer:], n_outer, tables[source:], main_stride, count, work.row[:n_inner])
                scale = work.row[0] if outer == 0 else scale
                for inner in range(n_inner):
                    tables[place + _unsigned(work.inner_place[inner])] = work.row[inner] - scale
            else:
                _add_rows(work.weight[outer:], n_outer, tables[source:], main_stride, count, work.row[:n_inner])
                scale = 1 / work.row[0] if outer == 0 else scale
                for inner in range(n_inner):
                    tables[place + _unsigned(work.inner_place[inner])] = work.row[inner] * scale
        tables[steps.offset[step] + steps.size[step]] = scale
        log_z += top + (scale if logs else -math.log(scale))
    return log_z


@kernel
def fill_means(
    steps: CategoricalSteps,
    J: np.ndarray,
    b: np.ndarray,
    first: int,
    stop: int,
    logs: bool,
    tables: np.ndarray,
    work: StepScratch,
    slopes: np.ndarray,
    edge_means: np.ndarray,
    site_means: np.ndarray,
) -> None:
    """Go back over these steps. `slopes` gets the derivative of log Z by each entry of their children's tables."""
    for step in range(stop - 1, first - 1, -1):
        n_outer, n_inner, _ = _prepare(steps, J, b, step, logs, tables, work)
        main, main_stride = _main_place(steps, step, tables)
        scale = tables[steps.offset[step] + steps.size[step]]
        if steps.scope_start[step] == steps.scope_start[step + 1]:
            slopes[steps.offset[step]] = 1.0
        _clear(slopes[main : main + max(1, main_stride * steps.n_states[step])])
        for outer in range(n_outer):
            place = _unsigned(steps.offset[step] + work.outer_place[outer])
            for inner in range(n_inner):
                work.row[inner] = slopes[place + _unsigned(work.inner_place[inner])] * (1.0 if logs else scale)
            for state in range(steps.n_states[step]):
                source = main + work.child_index[outer] + state * main_stride
                weight = work.weight[state * n_outer + outer]
                if logs:
                    joint = 0.0
                    for inner in range(n_inner):
                        summed = tables[place + _unsigned(work.inner_place[inner])] + scale
                        share = work.row[inner] * math.exp(weight + tables[source + inner] - summed)
                        slopes[source + inner] += share
                        joint += share
                else:
                    joint = _pass_back(weight, work.row[:n_inner], tables[source:], slopes[source:])
                work.joint[state * n_outer + outer] = joint
        _spread_joint(steps, step, n_outer, logs, tables, work, slopes, edge_means, site_means)


@kernel
def draw_steps(
    steps: CategoricalSteps,
    J: np.ndarray,
    b: np.ndarray,
    first: int,
    stop: int,
    logs: bool,
    tables: np.ndarray,
    work: StepScratch,
    uniforms: np.ndarray,
    values: np.ndarray,
) -> None:
    """Draw these steps' nodes, last first, each given its scope. `values` is steps by draws, and counts from 0."""
    for step in range(stop - 1, first - 1, -1):
        n_outer, _, _ = _prepare(steps, J, b, step, logs, tables, work)
        main, main_stride = _main_place(steps, step, tables)
        count = steps.n_states[step]
        for draw in range(values.shape[1]):
            outer = inner = 0
            for at in range(steps.scope_start[step], steps.scope_start[step + 1]):
                if steps.is_outer[at]:
                    outer = outer * steps.n_states[steps.scope[at]] + values[steps.scope[at], draw]
                else:
                    inner = inner * steps.n_states[steps.scope[at]] + values[steps.scope[at], draw]
            summed = tables[steps.offset[step] + work.outer_place[outer] + work.inner_place[inner]]
            summed += tables[steps.offset[step] + steps.size[step]]
            cumulative = 0.0
            for state in range(count):
                weight = work.weight[state * n_outer + outer]
                entry = tables[main + work.child_index[outer] + state * main_stride + inner]
                cumulative += math.exp(weight + entry - summed) if logs else weight * entry
                work.joint[state] = cumulative
            level = (1 - uniforms[step - first, draw]) * cumulative
            value = 0
            for state in range(count - 1):
                value += work.joint[state] < level
            values[step, draw] = value


@part
def _prepare(
    steps: CategoricalSteps, J: np.ndarray, b: np.ndarray, step: int, logs: bool, tables: np.ndarray, work: StepScratch
) -> tuple[int, int, float]:
    """Fill a step's weights and places, and its main child's index.

    Returns the numbers of outer and inner states, and the largest field, which the weights leave out.
    """
    n_inner = _list_indices(steps, step, step, False, work, work.inner_place)
    n_outer = _list_indices(steps, step, step, True, work, work.outer_place)
    count = steps.n_states[step]
    fields = b[steps.order[step] * len(steps.interaction.statistic) :]
    top = fields[0]
    for state in range(count):
        top = max(top, fields[state])
    for state in range(count):
        own = fields[state] - top if logs else math.exp(fields[state] - top)
        weights = work.weight[state * n_outer :]
        for outer in range(n_outer):
            weights[outer] = own
    for at in range(steps.edge_start[step], steps.edge_start[step + 1]):
        _fill_pair(steps.interaction, J, steps.edge[at], steps.is_first[at], logs, work)
        _list_states(steps, step, steps.far_end[at], work)
        _take_in(work.pair, len(steps.interaction.statistic), count, n_outer, logs, work)
    for taken in steps.child[steps.child_start[step] : steps.child_start[step + 1]]:
        _list_indices(steps, step, taken, True, work, work.child_index)
        _take_in(tables[steps.offset[taken] :], steps.size[taken] // count, count, n_outer, logs, work)
    _list_indices(steps, step, steps.main[step], True, work, work.child_index)
    return n_outer, n_inner, top


@part
def _spread_joint(
    steps: CategoricalSteps,
    step: int,
    n_outer: int,
    logs: bool,
    tables: np.ndarray,
    work: StepScratch,
    slopes: np.ndarray,
    edge_means: np.ndarray,
    site_means: np.ndarray,
) -> None:
    """Turn the law of a step's node and its outer nodes into means, and into the slopes of its lesser children."""
    count = steps.n_states[step]
    first_field = steps.order[step] * len(steps.interaction.statistic)
    for state in range(count):
        site_means[first_field + state] = _total(work.joint[state * n_outer :][:n_outer])
    for at in range(steps.edge_start[step], steps.edge_start[step + 1]):
        _list_states(steps, step, steps.far_end[at], work)
        _add_means(steps.interaction, steps.edge[at], steps.is_first[at], count, n_outer, work, edge_means)
    for taken in steps.child[steps.child_start[step] : steps.child_start[step + 1]]:
        _list_indices(steps, step, taken, True, work, work.child_index)
        own = slopes[steps.offset[taken] :][: steps.size[taken]]
        _clear(own)
        for state in range(count):
            for outer in range(n_outer):
                own[state * (len(own) // count) + work.child_index[outer]] += work.joint[state * n_outer + outer]
        for entry in range(0 if logs else len(own)):
            own[entry] /= tables[steps.offset[taken] + entry]


@inlined
def _main_place(steps: CategoricalSteps, step: int, tables: np.ndarray) -> tuple[int, int]:
    """Where the main child's table starts, and the stride in it of the step's own state."""
    main = steps.main[step]
    return (steps.offset[main], steps.size[main] // steps.n_states[step]) if main >= 0 else (len(tables) - 1, 0)


@part
def _list_indices(
    steps: CategoricalSteps, step: int, table: int, outer: bool, work: StepScratch, out: np.ndarray
) -> int:
    """What each state of a step's outer or inner nodes adds to an index in `table`. Returns how many there are."""
    first = steps.scope_start[max(table, 0)]
    stop = steps.scope_start[table + 1]
    for at in range(first, stop):
        work.stride_of[steps.scope[at]] = steps.stride[at]
    length = _expand(steps, step, outer, work.stride_of, out)
    for at in range(first, stop):
        work.stride_of[steps.scope[at]] = 0
    return length


@inlined
def _list_states(steps: CategoricalSteps, step: int, other: int, work: StepScratch) -> None:
    """Put in ``work.child_index`` the state of the node of step `other`, by outer."""
    work.stride_of[other] = 1
    _expand(steps, step, True, work.stride_of, work.child_index)
    work.stride_of[other] = 0


@part
def _expand(steps: CategoricalSteps, step: int, outer: bool, stride_of: np.ndarray, out: np.ndarray) -> int:
    out[0] = 0
    length = 1
    for at in range(steps.scope_start[step + 1] - 1, steps.scope_start[step] - 1, -1):
        if steps.is_outer[at] == outer:
            other = steps.scope[at]
            for state in range(1, steps.n_states[other]):
                shift = state * stride_of[other]
                for entry in range(length):
                    out[_unsigned(state * length + entry)] = out[entry] + shift
            length *= steps.n_states[other]
    return length


@inlined
def _fill_pair(
    interaction: Interaction, J: np.ndarray, edge: int, is_first: bool, logs: bool, work: StepScratch
) -> None:
    if interaction.width == 1 and work.paired_at[0] == J[edge]:
        return
    work.paired_at[0] = J[edge]
    n_states = len(interaction.statistic)
    last = 0.0
    factor = 1.0
    for own in range(n_states):
        for other in range(n_states):
            exponent = term_from_end(interaction, J, edge, is_first, own, other)
            if exponent and exponent != last and not logs:
                last = exponent
                factor = math.exp(exponent)
            work.pair[own * n_states + other] = exponent if logs else factor if exponent else 1.0


@inlined
def _add_means(
    interaction: Interaction, edge: int, is_first: bool, count: int, n_outer: int, work: StepScratch, means: np.ndarray
) -> None:
    """Add up what multiplies an edge's couplings. ``work.child_index`` holds the states of its far end."""
    for state in range(count):
        joint = work.joint[state * n_outer :][:n_outer]
        if interaction.width == 1:
            means[edge] += _indexed_dot(joint, interaction.statistic[state], work.child_index)
            continue
        for outer in range(n_outer):
            ends = (state, work.child_index[outer]) if is_first else (work.child_index[outer], state)
            means[edge * interaction.width + interaction.slot[ends]] += joint[outer] * interaction.statistic[ends]


@part
def _take_in(factor: np.ndarray, stride: int, count: int, n_outer: int, logs: bool, work: StepScratch) -> None:
    for state in range(count):
        weights = work.weight[state * n_outer :]
        own = factor[state * stride :]
        for outer in range(n_outer):
            entry = own[_unsigned(work.child_index[outer])]
            weights[outer] = weights[outer] + entry if logs else weights[outer] * entry


@inlined
def _add_rows(weights: np.ndarray, spacing: int, rows: np.ndarray, stride: int, count: int, out: np.ndarray) -> None:
    for inner in range(len(out)):
        out[inner] = weights[0] * rows[inner]
    for state in range(1, count):
        weight = weights[_unsigned(state * spacing)]
        for inner in range(len(out)):
            out[inner] += weight * rows[_unsigned(state * stride + inner)]


@part
def _add_exponentials(
    weights: np.ndarray, spacing: int, rows: np.ndarray, stride: int, count: int, out: np.ndarray
) -> None:
    for inner in range(len(out)):
        top = -np.inf
        for state in range(count):
            top = max(top, weights[state * spacing] + rows[state * stride + inner])
        total = 0.0
        for state in range(count):
            total += math.exp(weights[state * spacing] + rows[state * stride + inner] - top)
        out[inner] = top + math.log(total)


@summing
def _pass_back(weight: float, row: np.ndarray, entries: np.ndarray, slopes: np.ndarray) -> float:
    joint = 0.0
    for inner in range(len(row)):
        slope = weight * row[inner]
        slopes[inner] += slope
        joint += slope * entries[inner]
    return joint


@summing
def _total(values: np.ndarray) -> float:
    total = 0.0
    for entry in range(len(values)):
        total += values[entry]
    return total


@summing
def _indexed_dot(values: np.ndarray, table: np.ndarray, index: np.ndarray) -> float:
    total = 0.0
    for entry in range(len(values)):
        total += values[entry] * table[_unsigned(index[entry])]
    return total


@inlined
def _clear(values: np.ndarray) -> None:
    for entry in range(len(values)):
        values[entry] = 0.0
