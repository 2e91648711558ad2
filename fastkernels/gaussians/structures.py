"""Every covariance structure, by its name."""

from dataclasses import replace

from fastkernels.engine.checks import check_choice, check_number
from fastkernels.gaussians.constrained import Decomposition
from fastkernels.gaussians.loadings import LowRank
from fastkernels.gaussians.shapes import Structure

__all__ = ["MCLUST_CODES", "STRUCTURES", "Structure", "structure_named"]

STRUCTURES = {
    structure.name: structure
    for structure in (
        Structure("full", has_correlations=True),
        Structure("tied", is_tied=True, has_correlations=True),
        Structure("diag"),
        Structure("spherical", is_spherical=True),
        Decomposition("EII", is_spherical=True),
        Structure("VII", is_spherical=True),
        *map(Decomposition, ("EEI", "VEI", "EVI")),
        Structure("VVI"),
        Structure("EEE", is_tied=True, has_correlations=True),
        *(
            Decomposition(code, has_correlations=True)
            for code in ("VEE", "EVE", "VVE", "EEV", "VEV", "EVV")
        ),
        Structure("VVV", has_correlations=True),
        LowRank("ppca", has_correlations=True, rank=1),
        LowRank("factor", has_correlations=True, rank=1),
    )
}
MCLUST_CODES = tuple(name for name in STRUCTURES if name.isupper())


def structure_named(covariance_type: str, rank: int | None = None) -> Structure:
    """Only "ppca" and "factor" take a rank. By default it is 1, as in Netlab."""
    check_choice("covariance_type", covariance_type, STRUCTURES)
    structure = STRUCTURES[covariance_type]
    if rank is None or not isinstance(structure, LowRank):
        return structure
    check_number("rank", rank, 1, whole=True)
    return replace(structure, rank=int(rank))
