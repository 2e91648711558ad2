"""Write what mclust's M-steps give on the iris table, for tests that must run without R.

Needs Rscript and mclust. Each row's responsibilities are those of unit spheres on three flowers.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_iris

TARGET = Path(__file__).parents[1] / "tests" / "mixture" / "mclust_m_steps.csv"
PROGRAM = """
suppressMessages(library(mclust))
X <- as.matrix(read.table("X")); z <- as.matrix(read.table("z"))
control <- emControl(tol = c(1e-5, 1e-15), itmax = c(1, 1e5))
cat("# From mclust", format(packageVersion("mclust")), "by scripts/write_mclust_reference.py.",
    "A code, its count of all parameters, and three 4 x 4 covariances.\\n")
for (code in mclust.options("emModelNames")) {
  sigma <- get(paste0("mstep", code))(X, z, control = control)$parameters$variance$sigma
  cat(code, nMclustParams(code, ncol(X), ncol(z)), sprintf("%.10g", sigma), sep = ",")
  cat("\\n")
}
"""


def main() -> None:
    X = load_iris().data
    responsibilities = softmax(-((X[:, None] - X[::50]) ** 2).sum(axis=2) / 2, axis=1)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "X"), X)
        np.savetxt(Path(folder, "z"), responsibilities)
        TARGET.write_bytes(
            subprocess.check_output(["Rscript", "-"], input=PROGRAM.encode(), cwd=folder)
        )


if __name__ == "__main__":
    main()
