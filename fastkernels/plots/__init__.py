"""Pictures of fitted models: their kernels, their decision regions, and their states over time."""

from fastkernels.plots.planes import plot_components, plot_decision_regions
from fastkernels.plots.states import plot_states

__all__ = ["plot_components", "plot_decision_regions", "plot_states"]
