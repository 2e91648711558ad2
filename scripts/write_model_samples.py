"""Write a sample model file, and its answers, for each estimator that has none in this format.

    python scripts/write_model_samples.py

A released sample is never rewritten: it is the proof that users' files still load.
"""

import sys
from pathlib import Path

import numpy as np

from fastkernels import model_files

TESTS = Path(__file__).resolve().parents[1] / "tests"


def main() -> None:
    sys.path.insert(0, str(TESTS))
    from model_files.examples import answers, fitted

    folder = TESTS / "model_files" / f"format{model_files.VERSION}"
    folder.mkdir(exist_ok=True)
    for name in model_files.CLASSES:
        if not (path := folder / f"{name}.npz").exists():
            model = fitted(name)
            np.savez(folder / f"{name}.answers.npz", allow_pickle=False, **answers(model))
            model_files.save(model, path)
            print(f"Wrote {path.name}")


if __name__ == "__main__":
    main()
