"""Pictures, on matplotlib. Each function draws on the given `ax`, or on a new one, and returns it."""

from ._contacts import plot_contacts
from ._fields import plot_field
from ._images import plot_filters, plot_samples
from ._learning import plot_learning
from ._matrices import plot_couplings, plot_evidence
from ._network import plot_network
from ._predictive import plot_correlations, plot_means, plot_sum_scores
from ._sensitivity import plot_sensitivity
from ._states import plot_prevalence, plot_states
from ._summaries import plot_centrality, plot_edges
from ._transitions import plot_transitions

__all__ = [
    "plot_centrality",
    "plot_contacts",
    "plot_correlations",
    "plot_couplings",
    "plot_edges",
    "plot_evidence",
    "plot_field",
    "plot_filters",
    "plot_learning",
    "plot_means",
    "plot_network",
    "plot_prevalence",
    "plot_samples",
    "plot_sensitivity",
    "plot_states",
    "plot_sum_scores",
    "plot_transitions",
]
