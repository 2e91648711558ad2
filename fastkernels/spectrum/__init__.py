"""Find the free channels in radio captures, with one two-state HMM for each channel."""

from fastkernels.spectrum.captures import read_sweeps, write_sweeps
from fastkernels.spectrum.channels import group_channels
from fastkernels.spectrum.fusion import fuse_likelihoods, fuse_votes
from fastkernels.spectrum.occupancy import OccupancyModel
from fastkernels.spectrum.simulation import Simulation, simulate_capture

__all__ = [
    "OccupancyModel",
    "Simulation",
    "fuse_likelihoods",
    "fuse_votes",
    "group_channels",
    "read_sweeps",
    "simulate_capture",
    "write_sweeps",
]
