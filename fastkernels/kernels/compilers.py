"""Numba's compiler, less the work that kernels do not need. It shortens a first call.

Numba optimises and assembles every function by itself, and again inside each caller. Python never
calls a part of a kernel, so that first round is wasted. The methods overridden here are Numba's
private ones: if it renames them, kernels compile the usual, slower way.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# For closures, array expressions, `with` blocks and inlining by Numba, none of which kernels use.
_UNUSED_PASSES = {"inline_closure_likes", "nopython_rewrites", "inline_overloads", "with_lifting"}


class _WithoutEnvironments:
    """Numba's code generator, for a library that has no machine code to store an environment in."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: Any) -> None:
        pass


class _PartLibrary(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return _WithoutEnvironments(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [p for p in pipeline.passes if p[0].name() not in _UNUSED_PASSES]
            pipeline.finalize()
        return pipelines


class PartCompiler(KernelCompiler):
    def __init__(self, typing: Any, target: Any, _library: None, *rest: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *rest)
