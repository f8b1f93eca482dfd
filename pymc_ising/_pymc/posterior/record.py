"""Writing a result's description, and the statistics that go with it, from the model that was sampled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from ..._base.graph import Graph
from ..._base.missing import answer_key
from ..._compat import InferenceData, result_group, set_group
from ..._mcmc.langevin.any_difference import RatePrior
from ..._results import description as text
from ..._results import groups, layout
from ..._results.description import (
    Description,
    FieldDescription,
    IndicatorDescription,
    SlabDescription,
    VariableDescription,
    plain_labels,
)
from ..compiled import at_draws, free_parents, free_parents_of_any
from ..group_couplings import GroupParts
from ..rates import rate_of, read_rate_prior
from ..survey import Survey, survey_of
from ..terms import Term
from .linear import factors_of
from .structure import group_parts

# Standard deviations of items need at least this many rows.
_FEWEST_ROWS = 10
_SCIPY_NAMES = {
    pm.Normal: "norm",
    pm.HalfNormal: "halfnorm",
    pm.Cauchy: "cauchy",
    pm.StudentT: "t",
    pm.Laplace: "laplace",
    pm.Logistic: "logistic",
}


def record(result: InferenceData, model: pm.Model, terms: Sequence[Term], outputs: Sequence[str]) -> None:
    """A step can hand back arrays only as variables. Those `outputs` are no part of the posterior."""
    posterior = result_group(result, "posterior")
    assert posterior is not None
    stats = result_group(result, "sample_stats") or xr.Dataset()
    recorder = _Recorder(model, posterior.drop_vars(outputs), {name: posterior[name] for name in outputs})
    for term in terms:
        recorder.add_field(term)
    recorder.add_selection(terms)
    if parts := group_parts(terms):
        recorder.add_groups(parts)
    description = recorder.description
    slabs = [slab for each in description.indicators.values() for slab in each.slabs]
    names = {*description.variables, *(name for slab in slabs for name in (slab.name, *slab.used_with))}
    description.add_axes([*(posterior[name] for name in sorted(names) if name in posterior), *recorder.stats.values()])
    set_group(result, "posterior", recorder.posterior.assign_attrs({text.ATTRIBUTE: description.to_json()}))
    if recorder.stats:
        set_group(result, "sample_stats", stats.assign(recorder.stats))


def describe_field(term: Term, has_edges: bool) -> FieldDescription:
    family = term.family
    graph = _graph_of(term)
    found = FieldDescription(
        family.name,
        family.space.encoding,
        list(getattr(family.space, "counts", [2])),
        family.n_sites,
        plain_labels(family.site_labels),
        None if family.site_labels else plain_labels(getattr(term.field.whole.tag, "column_names", None)),
        graph.edges.tolist() if graph and has_edges else None,
    )
    if survey := survey_of(term.field.whole):
        levels = [[*map(str, own)] for own in survey.items.levels]
        found = replace(found, sds=survey.sds.tolist(), levels=levels)
        if survey.groups:
            found = replace(found, groups=survey.groups.names, group_column=survey.groups.column)
        return replace(found, regressors=survey.regressors.description) if survey.regressors else found
    if states := getattr(family, "states", None):
        return replace(found, levels=[[str(answer_key(state)) for state in own or ()] for own in states])
    return replace(found, sds=_item_sds(term)) if has_edges and family.multiplies_values else found


def _graph_of(term: Term) -> Graph | None:
    survey = survey_of(term.field.whole)
    return survey.graph if survey else term.family.coupling_graph


def _item_sds(term: Term) -> list[float] | None:
    states = term.rows.known
    if np.count_nonzero(states, axis=0).min() < _FEWEST_ROWS:
        return None
    return np.std(term.family.space.to_values(states), axis=0, where=states != 0).tolist()


class _Recorder:
    def __init__(self, model: pm.Model, posterior: xr.Dataset, stats: dict[str, xr.DataArray]) -> None:
        self._model = model
        self._named = [each for each in (*model.free_RVs, *model.deterministics) if each.name in posterior]
        self.posterior = posterior
        self.stats = stats
        self.description = Description()

    def _shape(self, variable: TensorVariable) -> tuple[int, ...]:
        return self.posterior[variable.name].shape[2:]

    def _note(self, name: str, **facts: object) -> None:
        variables = self.description.variables
        variables[name] = replace(variables.get(name, VariableDescription()), **facts)  # type: ignore[arg-type]

    def _add_stats(self, like: str, arrays: dict[str, np.ndarray]) -> None:
        """Each has the shape of a variable's draws, or is a scalar in each. Those of the step are kept."""
        draws = self.posterior[like]
        for name, values in arrays.items():
            coords = {dim: draws[dim] for dim in draws.dims[: values.ndim]}
            self.stats.setdefault(name, xr.DataArray(values.astype(np.float32), coords, list(coords), name))

    def add_field(self, term: Term) -> None:
        graph = _graph_of(term)
        parents = free_parents(term.field.blocks[0], self._model)
        on_edges = [
            variable.name
            for variable in self._named
            if graph
            and self._shape(variable)[-1:] == (graph.n_edges,)
            and (len(term.family.block_shapes[0]) == 1 or len(self._shape(variable)) == 1)
            and not parents.isdisjoint(free_parents(variable, self._model))
        ]
        survey = survey_of(term.field.whole)
        if survey:
            on_edges = [name for name in on_edges if self.posterior[name].dims[-1] == "edge"]
            self.description.parts["centred_thresholds"] = "thresholds"
        self.description.fields[term.name] = describe_field(term, bool(on_edges or survey))
        for name in on_edges:
            if name not in self.description.variables:
                self._note(name, field=term.name)
            if survey and graph:
                is_asked = _by_last_dims(survey.is_answered_together(graph), self.posterior[name].dims)
                self._note(name, uninformed=np.flatnonzero(~is_asked).tolist())
        for name, is_informed in self._thresholds(term):
            self._note(name, uninformed=np.flatnonzero(~is_informed).tolist())
        if survey:
            self._add_slopes(term.name, survey)

    def _add_slopes(self, field: str, survey: Survey) -> None:
        """Predictions need the thresholds by label too."""
        if "thresholds" in self.posterior:
            self._note("thresholds")
        for block, columns in survey.blocks.items():
            assert survey.regressors is not None
            is_constant = np.ptp(survey.regressors.matrix[:, columns], axis=0) == 0
            uninformed = np.flatnonzero(is_constant.repeat(len(survey.items.n_levels))).tolist()
            for name in {block, f"{block}_included"}.intersection(self.posterior):
                self._note(name, field=field, sources=block, uninformed=uninformed)
            if block in self.posterior:
                self.description.parts[f"{block}_slab"] = block

    def _thresholds(self, term: Term) -> Iterator[tuple[str, np.ndarray]]:
        """The variables that stand for the items' fields, and which of their elements belong to chosen levels."""
        family = term.family
        is_hidden = term.field.clamp is None and not term.is_observed
        if is_hidden or family.coupling_graph is None or term.rows.count < _FEWEST_ROWS:
            return
        survey = survey_of(term.field.whole)
        of_rows = survey.groups.of_rows if survey and survey.groups else np.zeros(term.rows.count, int)
        tables = [term.rows.known[of_rows == group] for group in range(of_rows.max() + 1)]
        is_chosen = np.array([[(table == code).any(axis=0) for code in family.space.codes] for table in tables])
        core = family.block_shapes[1]
        if family.n_fields < is_chosen[0].size:
            # Each field compares a level with the lowest.
            is_chosen = is_chosen[:, 1:] & is_chosen[:, :1]
        is_chosen = is_chosen.transpose(0, 2, 1).reshape(len(tables), *core)
        of_couplings, of_fields = (set(ancestors([block], self._model.basic_RVs)) for block in term.field.blocks)
        named = self._named
        if survey:
            is_chosen |= np.reshape(survey.is_quadratic, (-1, *[1] * (len(core) - 1)))
            named = [variable for variable in named if not variable.name.startswith(tuple(survey.blocks))]
        for variable in named if not is_chosen.all() else ():
            if variable in of_fields - of_couplings and (shape := self._shape(variable))[-len(core) :] == core:
                yield variable.name, is_chosen if shape == is_chosen.shape else np.broadcast_to(is_chosen.any(0), shape)

    def add_selection(self, terms: Sequence[Term]) -> None:
        """Each product of a Bernoulli indicator and a slab, and those two themselves."""
        model = self._model
        blocks = [block for term in terms for block in term.field.blocks]
        parents = free_parents_of_any(blocks, model)
        coins = {rv for rv in parents if isinstance(rv.owner.op, pm.Bernoulli.rv_type)}
        selected = {}
        for whole in (*ancestors(blocks, model.basic_RVs), *model.deterministics) if coins else ():
            factors = factors_of(whole) if isinstance(whole, TensorVariable) else []
            if len(own := coins.intersection(factors)) == 1 and parents.intersection(factors) - coins:
                selected.update(dict.fromkeys([whole, *parents.intersection(factors)], own.pop()))
        for variable in self._named:
            if (indicator := selected.get(variable)) is None:
                continue
            is_kept = indicator.name in self.posterior
            # Without its indicator's draws, a slab's own do not show where it was excluded.
            if (self._shape(indicator) == self._shape(variable)) if is_kept else variable not in model.free_RVs:
                self._note(variable.name, indicator=indicator.name)
                slabs = [rv for rv in model.free_RVs if selected.get(rv) is indicator and rv is not indicator]
                if indicator.name not in self.description.indicators:
                    self.description.indicators[indicator.name] = replace(
                        self._prior_of(indicator, variable.name), slabs=self._slab(slabs, [indicator.name])
                    )

    def _prior_of(self, indicator: TensorVariable, like: str) -> IndicatorDescription:
        """A potential on the indicator hides its prior."""
        if any(indicator in free_parents(potential, self._model) for potential in self._model.potentials):
            return IndicatorDescription()
        rate = rate_of(indicator)
        if layout.log_prior_names(indicator.name)[0] in self.stats:
            return IndicatorDescription(is_learnt=True)
        if (rates := at_draws(rate, self._model, self.posterior)) is None:
            return IndicatorDescription()
        if not free_parents(rate, self._model):
            return IndicatorDescription(rates[0, 0])
        self._add_stats(like, layout.log_statistics(indicator.name, None, np.array([rates, 1 - rates])))
        return IndicatorDescription(is_learnt=True)

    def _slab(self, factors: Sequence[TensorVariable], used_with: list[str]) -> list[SlabDescription]:
        """The first of the factors that could be given another width, if there is one."""
        if not all(name in self.posterior for name in used_with):
            return []
        for rv, (kind, name) in product(factors, _SCIPY_NAMES.items()):
            if rv not in self._named or not isinstance(rv.owner.op, kind.rv_type):
                continue
            *others, scale = rv.owner.op.dist_params(rv.owner)
            if self._shape(rv) != self.posterior[used_with[0]].shape[2:]:
                continue
            if any(free_parents(each, self._model) for each in others):
                continue
            *shapes, centre = (np.unique(at_draws(each, self._model, self.posterior[[]])[0, 0]) for each in others)  # type: ignore[index]
            # Two draws show whether the elements keep their proportions, and one element then speaks for all.
            scales = at_draws(scale, self._model, self.posterior.isel(chain=[0, -1], draw=[0, -1]))
            if scales is None or centre.any() or any(len(each) > 1 for each in shapes):
                continue
            first, last = scales[0, 0], scales[-1, -1]
            if not np.allclose(last, last.flat[0] / first.flat[0] * first):
                continue
            if is_learnt := bool(free_parents(scale, self._model)):
                by_draw = at_draws(scale.ravel()[0], self._model, self.posterior)
                self._add_stats(rv.name, {layout.scale_name(rv.name): by_draw})  # type: ignore[dict-item]
            pattern = (first / (first.flat[0] if is_learnt else 1)).astype(np.float32)
            return [SlabDescription(rv.name, name, [each.item() for each in shapes], pattern, is_learnt, used_with)]
        return []

    def add_groups(self, parts: GroupParts) -> None:
        description = self.description
        stands_for = [groups.IN_ANY] * 2 + [groups.UNEQUAL] * 3
        for part, name in zip(parts, stands_for, strict=True):
            description.parts.update(
                {rv.name: name for rv in [part, *factors_of(part)] if rv.name and rv.ndim == part.ndim}
            )
        prior = RatePrior(*read_rate_prior(self._model, parts.departs))
        found = self._group_statistics(parts)
        slabs = self._slab(factors_of(parts.slab), [groups.IN_ANY])
        deviations = self._slab(factors_of(parts.deviation), [parts.departs.name, groups.IN_GROUP])
        both = slabs + deviations if slabs and deviations else []
        for name, own in {groups.IN_GROUP: both, groups.IN_ANY: slabs, groups.UNEQUAL: deviations}.items():
            if name in self.posterior:
                self._add_stats(name, {key: values for key, values in found.items() if key.startswith(f"{name}_log")})
                self._note(name, indicator=name)
                is_learnt = layout.log_prior_names(name)[0] in self.stats
                description.indicators[name] = IndicatorDescription(None, is_learnt, own, shares_slabs=True)
        self.description = replace(description, no_difference=(prior.of_none, parts.departs.name))

    def _group_statistics(self, parts: GroupParts) -> dict[str, np.ndarray]:
        """From the draws alone, for where the step did not record better ones."""
        inclusion = at_draws(rate_of(parts.included), self._model, self.posterior)
        departure = at_draws(rate_of(parts.departs), self._model, self.posterior)
        names = [parts.included.name, parts.departs.name, groups.IN_GROUP]
        if inclusion is None or departure is None or not all(name in self.posterior for name in names):
            return {}
        included, departs, J = (self.posterior[name].values for name in names)
        only_weights = layout.log_odds_name(groups.IN_GROUP) in self.stats
        shape = J.shape[:2]
        by_draw = [
            groups.counted_statistics(included[at], departs[at], J[at], inclusion[at], departure[at], only_weights)
            for at in np.ndindex(shape)
        ]
        return {
            name: np.reshape([each[name] for each in by_draw], (*shape, *values.shape))
            for name, values in by_draw[0].items()
        }


def _by_last_dims(by_group: np.ndarray, dims: tuple) -> np.ndarray:
    """From whether each group was asked about each edge, the same for a variable of `network_model`."""
    if "contrast" in dims:
        earlier, later = np.triu_indices(len(by_group), 1)
        return by_group[earlier] & by_group[later]
    return by_group if "group" in dims else by_group.any(axis=0)
