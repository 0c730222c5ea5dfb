"""Skips optimization and code generation for each kernel, since only its callers' copies ever run.

Numba does both for each function together with all that it calls, so again at each level of a call tree.
"""

from typing import Any, ClassVar

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class _LinkOnlyLibrary(JITCodeLibrary):
    _final_module: Any
    function_attributes: tuple[str, ...]

    def _optimize_final_module(self) -> None:
        """Keep the code for callers to link. The engine gets only the variables that Numba goes on to set."""
        module = self._shared_module = self._final_module
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
                for attribute in self.function_attributes:
                    function.add_function_attribute(attribute)
        variables = [each for each in module.global_variables if each.name.startswith(_ENVIRONMENT_PREFIX)]
        self._final_module = binding.parse_assembly("\n".join(map(str, variables)))
        self._final_module.triple, self._final_module.data_layout = module.triple, module.data_layout


class LinkOnlyCompiler(Compiler):
    function_attributes: ClassVar[tuple[str, ...]] = ()

    def __init__(self, typing_context: Any, target: Any, library: Any, *rest: Any) -> None:
        library = _LinkOnlyLibrary(target.codegen(), "kernel")
        library.function_attributes = self.function_attributes
        super().__init__(typing_context, target, library, *rest)


class InliningCompiler(LinkOnlyCompiler):
    """Forces inlining. Callees would inherit Numba's `forceinline`, and be compiled with it and without."""

    function_attributes = ("alwaysinline",)
