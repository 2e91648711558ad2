"""All use of Numba's private parts. `versions` says where it applies; the rest works without it.

It shortens a first call. Numba optimises and assembles every function by itself, and again inside
each caller. Here a part gets only the second round, since Python never calls it, and a kernel only
the first. Numba also searches all its overloads anew for every `i + 1` and `a[i]`.

And it puts `cache` in the place of Numba's own, which fails on a damaged file, and is not read
where it cannot be written.
"""

import pickle
import sys
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import llvmlite
import numba
from numba import config, types
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen, JitEngine
from numba.core.compiler import Compiler, CompileResult
from numba.core.cpu import CPUTargetOptions
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack
from numba.core.types import Function
from numba.misc.appdirs import user_cache_dir

from fastkernels.compiled.cache import Entries, Source

# A part that has moved must fail this import, and not a later call.
attrgetter("_optimize_final_module", "_finalize_final_module")(JITCodeLibrary)
attrgetter("_optimize_functions")(JITCodeLibrary)
attrgetter("_function_pass_manager")(JITCPUCodegen)
attrgetter("is_symbol_defined")(JitEngine)
attrgetter("compile_extra", "define_pipelines")(Compiler)
attrgetter("_reduce", "_rebuild")(CompileResult)
attrgetter("_nrt", "no_cfunc_wrapper", "no_cpython_wrapper")(CPUTargetOptions)
attrgetter("get_call_template")(Dispatcher)
attrgetter("top_or_none")(ConfigStack)

# For closures, array expressions, `with` blocks and inlining by Numba, none of which kernels use,
# and for `inspect_types`.
_UNUSED_PASSES = {
    *("inline_closure_likes", "nopython_rewrites", "inline_overloads", "with_lifting"),
    "annotate_types",
}
# It marks where each variable dies, which matters only where references are counted.
_UNUSED_IN_STEPS = {"ir_legalization"}
# Their loops do little in each turn, and run up to 15% faster for being unrolled.
_UNROLLED_PACKAGES = "fastkernels.compiled.trellis", "fastkernels.compiled.columnwise"

# For each kernel's library, its own machine code and that of the kernels it calls, by symbol.
_machine_code: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()

_search_overloads = Function.get_call_type
_found_overloads: dict[tuple[Any, ...], tuple[Any, Any]] = {}


def _recall_overload(function: Any, typing: Any, args: Any, keywords: Any) -> Any:
    """The signature of a call, searched for only once."""
    if keywords or not hasattr(function, "_impl_keys"):
        return _search_overloads(function, typing, args, keywords)
    # Code that counts references must not be mixed with code that does not.
    call = function, tuple(args), getattr(ConfigStack.top_or_none(), "nrt", None)
    if call not in _found_overloads:
        signature = _search_overloads(function, typing, args, keywords)
        _found_overloads[call] = signature, function._impl_keys[signature.args]
    signature, implementation = _found_overloads[call]
    # A user's function may have left another here, compiled with flags such as fastmath.
    function._impl_keys[signature.args] = implementation
    return signature


def _keep_loops_rolled(module: Any) -> None:
    """Forbid LLVM to unroll loops of unknown length, which is a quarter of its work."""
    rule = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    loop = module.add_metadata([rule])
    loop.operands = loop, rule  # LLVM knows a loop's metadata by this reference to itself
    for function in module.functions:
        earlier = set()
        for block in function.blocks:
            if block.name[1:].isdigit():  # as Numba names the blocks of Python's bytecode
                earlier.add(id(block))
            if any(id(target) in earlier for target in block.terminator.operands):
                block.terminator.set_metadata("llvm.loop", loop)


class _WithoutEnvironments:
    """Numba's code generator, for a library that has no machine code to store an environment in."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, *_: Any) -> None:
        pass


class _Library(JITCodeLibrary):
    """Calls other kernels where they lie in memory, and so takes no copy of them."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: dict[str, Any] = {}

    def add_linking_library(self, library: Any) -> None:
        if library in _machine_code:
            self.callees |= _machine_code[library]
        else:
            self.callees |= getattr(library, "callees", {})
            super().add_linking_library(library)

    def add_ir_module(self, module: Any) -> None:
        if not self.name.startswith(_UNROLLED_PACKAGES):
            _keep_loops_rolled(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:  # Numba would set up its passes for these too
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _PartLibrary(_Library):
    @property
    def codegen(self) -> Any:
        return _WithoutEnvironments(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    library_class = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__module__)
        self.state.library.enable_object_caching()
        # Numba holds its global lock, so nobody else's code is compiled in the meantime.
        usual, Function.get_call_type = Function.get_call_type, _recall_overload
        try:
            return super().compile_extra(function)
        finally:
            Function.get_call_type = usual

    def define_pipelines(self) -> list[Any]:
        pipelines = super().define_pipelines()
        unused = _UNUSED_PASSES if self.state.flags.nrt else _UNUSED_PASSES | _UNUSED_IN_STEPS
        for pipeline in pipelines:
            pipeline.passes = [p for p in pipeline.passes if p[0].name() not in unused]
            pipeline.finalize()
        return pipelines


class PartCompiler(KernelCompiler):
    library_class = _PartLibrary


KERNEL_OPTIONS = {"no_cfunc_wrapper": True, "_nrt": True, "pipeline_class": KernelCompiler}
ALLOCATOR_OPTIONS = KERNEL_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": PartCompiler}
# Without reference counting, passing an array to a function costs no atomic operation.
STEP_OPTIONS = ALLOCATOR_OPTIONS | {"_nrt": False}


def ignore_constants(dispatcher: Any) -> None:
    """Do not compile a function again for each constant that it is passed."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template_for(
        tuple(map(types.unliteral, args)), keywords
    )


def cache_on_disk(dispatcher: Any) -> None:
    dispatcher._cache = _DiskCache(dispatcher.py_func)


class _DiskCache(NullCache):
    def __init__(self, function: Any) -> None:
        self.function = function
        self.entries = Entries(Source(function), config.CACHE_DIR, user_cache_dir("numba", False))

    def load_overload(self, signature: Any, target: Any) -> Any:
        target.refresh()
        codegen = target.codegen()
        if (entry := self.entries.read(self._key(signature, codegen))) is None:
            return None
        callees, state = pickle.loads(entry)
        for symbol, code in callees.items():
            if not codegen._engine.is_symbol_defined(symbol):
                codegen.unserialize_library(code)
        compiled = CompileResult._rebuild(target, *state)
        _machine_code[compiled.library] = callees | {compiled.fndesc.mangled_name: state[0]}
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses hold only in this process
            return
        callees, state = compiled.library.callees, compiled._reduce()
        _machine_code[compiled.library] = callees | {compiled.fndesc.mangled_name: state[0]}
        self.entries.write(self._key(signature, compiled.codegen), dumps((callees, state)))

    def _key(self, signature: Any, codegen: Any) -> str:
        """Everything but the source files that decides the machine code."""
        closure = [dumps(cell.cell_contents) for cell in self.function.__closure__ or ()]
        function = self.function.__module__, self.function.__code__.co_firstlineno, closure
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        settings = config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT
        return repr((function, _describe(signature), codegen.magic_tuple(), versions, settings))


def _describe(kind: Any) -> Any:
    """Types in words. Numba's own name for a named tuple leaves out its module and its fields."""
    if not isinstance(kind, tuple | types.BaseTuple):
        return str(kind)
    owner = getattr(kind, "instance_class", None), getattr(kind, "fields", None)
    return owner, [_describe(member) for member in kind]
