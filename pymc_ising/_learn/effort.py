"""What a run does when its checks fail: a stronger sampler, or more epochs. Costs come from counts, never clocks."""

import math
from dataclasses import replace

from .machine import Machine
from .settings import DEFAULT_UPDATES, Settings

# A run with method="auto" is first checked after this many updates, and again whenever they have doubled.
_FIRST_CHECK = 2000
# Slow chains give way to so many tempering ladders with so many sweeps, or else to this many Gibbs sweeps.
_LADDERS = 32
_TEMPERED_SWEEPS = 2
_GIBBS_SWEEPS = 10
# Unasked, an update may become this long, and this much time may be added at once, up to so many updates.
_LONGEST_UPDATE = 0.004
_LONGEST_EXTENSION = 20.0
_MOST_UPDATES = 8 * DEFAULT_UPDATES


def is_check_due(updates: int, updates_an_epoch: int) -> bool:
    """At the end of an epoch."""
    before = max(updates - updates_an_epoch, 0)
    return (
        not updates % updates_an_epoch
        and (updates // _FIRST_CHECK).bit_length() > (before // _FIRST_CHECK).bit_length()
    )


def tempered(machine: Machine) -> Machine | None:
    """The same machine with tempered chains, if that is affordable."""
    k = max(machine.settings.k, _TEMPERED_SWEEPS)
    settings = replace(machine.settings, method="tempering", chains=_LADDERS, k=k, jumps=False)
    return _if_affordable(machine, settings) if machine.has_global_moves else None


def with_stronger_sampler(machine: Machine) -> Machine | None:
    """None if the user chose the method, or nothing stronger is affordable."""
    settings = machine.settings
    if not settings.may_change_method or settings.algorithm == "cd":
        return None
    settings = replace(settings, may_change_method=False)
    if machine.has_global_moves and machine.family.n_latent:
        return _if_affordable(machine, replace(settings, jumps=True, k=max(settings.k, _TEMPERED_SWEEPS)))
    more_sweeps = replace(settings, k=max(settings.k, _GIBBS_SWEEPS))
    return tempered(machine.with_settings(settings)) or _if_affordable(machine, more_sweeps)


def _if_affordable(machine: Machine, settings: Settings) -> Machine | None:
    changed = machine.with_settings(settings)
    return changed if changed.update_seconds <= _LONGEST_UPDATE else None


def with_fresh_start(settings: Settings, epochs_done: int, updates_an_epoch: int) -> Settings:
    """A new sampler gets a whole run's updates, unless the user chose the epochs."""
    wanted = epochs_done + math.ceil(DEFAULT_UPDATES / updates_an_epoch)
    return replace(settings, epochs=max(settings.epochs, wanted)) if settings.may_extend else settings


def with_more_epochs(machine: Machine, updates: int) -> Settings | None:
    settings = machine.settings
    is_affordable = updates < _MOST_UPDATES and updates * machine.update_seconds <= _LONGEST_EXTENSION
    return replace(settings, epochs=2 * settings.epochs) if settings.may_extend and is_affordable else None
