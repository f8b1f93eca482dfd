"""Layer 1: samplers. A sampler holds parameters, and `Chains` hold all state, so any thread can go on with them."""

from .choice import CHAIN_METHODS, UNRESOLVED, choose_method, choose_rbm_method, ising_sampler, rbm_sampler
from .core import Chains, Sampler
from .exact import ExactRBMSampler, ExactSampler
from .independent import DrawPlan, draw_model, plan_draws

__all__ = [
    "CHAIN_METHODS",
    "UNRESOLVED",
    "Chains",
    "DrawPlan",
    "ExactRBMSampler",
    "ExactSampler",
    "Sampler",
    "choose_method",
    "choose_rbm_method",
    "draw_model",
    "ising_sampler",
    "plan_draws",
    "rbm_sampler",
]
