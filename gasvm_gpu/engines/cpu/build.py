"""Compiling the solver to an object file on standard output. It takes over Numba, so it has a process to itself.

Left alone, Numba optimises and assembles each function with all that it calls, again at every level. Here it only
translates them, and LLVM works once, on the whole.
"""

import gc
import os
import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm

# Numba's passes for closures, arrays and constants, none of which the solver's source has.
_IDLE_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "rewrite_semantic_constants",
    "dead_branch_prune",
    "generic_rewrites",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "inline_overloads",
    "nopython_rewrites",
}


def _spare_work() -> None:
    """Skip those passes, and remember the answers that Numba works out again and again."""
    from numba.core.compiler_machinery import PassManager
    from numba.core.registry import cpu_target

    add_pass = PassManager.add_pass
    PassManager.add_pass = lambda self, step, *rest: step.name() in _IDLE_PASSES or add_pass(self, step, *rest)
    target, typing = cpu_target.target_context, cpu_target.typing_context
    target.refresh()  # all that is to be registered, before anything is remembered
    resolve = typing.resolve_function_type
    remembered = cache(lambda function, arguments: resolve(function, arguments, {}))
    typing.resolve_function_type = lambda function, arguments, keywords: (
        resolve(function, arguments, keywords) if keywords else remembered(function, tuple(arguments))
    )
    target.get_abi_sizeof = cache(target.get_abi_sizeof)


def optimised_module(machine: llvm.TargetMachine) -> llvm.ModuleRef:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.registry import cpu_target

    from gasvm_gpu.engines.cpu.compiling import StructPointer
    from gasvm_gpu.engines.cpu.loading import ENTRY
    from gasvm_gpu.engines.cpu.state import Batch, Rows, Splits, Workspace
    from gasvm_gpu.engines.cpu.work import work

    parts: list[llvm.ModuleRef] = []

    class Collector(JITCodeLibrary):
        def add_llvm_module(self, module: llvm.ModuleRef) -> None:
            parts.append(module)

        def finalize(self) -> None:
            self._finalized = True

    _spare_work()
    context = cpu_target.target_context
    context.codegen()._library_class = Collector
    context.get_executable = lambda *_: [].append  # nothing runs here, but a function is known by a built-in of its own
    dispatcher: Any = work
    signature = tuple(map(StructPointer, (Rows, Splits, Workspace, Batch)))
    dispatcher.compile(signature)

    module = parts.pop()
    for part in parts:
        module.link_in(part)
    module.get_function(dispatcher.overloads[signature].fndesc.mangled_name).name = ENTRY
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY:
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = False  # the loops that matter are vectors already
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def main() -> None:
    gc.disable()  # a fifth of the time, in a process that soon ends
    from gasvm_gpu.engines.cpu.loading import target_machine

    machine = target_machine()
    sys.stdout.buffer.write(machine.emit_object(optimised_module(machine)))
    sys.stdout.flush()
    os._exit(0)  # without taking all of that apart


if __name__ == "__main__":
    main()
