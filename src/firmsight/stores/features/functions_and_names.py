"""The function that holds the store: how it is called, what else it does, and what things are called."""

import re
from functools import lru_cache

from firmsight.stores.dataflow.function_info import CallGraph, FunctionInfo
from firmsight.stores.dataflow.source_names import allocates, deallocates, source_name
from firmsight.stores.features.site import Features, StoreSite

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FUNCTION_WORDS = {
    "Tin": r".*init.*|setup|defaults?|config.*|prepare",
    "Tnw": r"new.*|create.*|.*alloc.*|make|mk.*|open|build|dup|clone",
    "Trs": r".*reset.*|clear.*|zero.*|rewind|restart|flush|wipe",
    "Tbg": r"start.*|begin|enter|push",
    "Tfr": r".*free.*|destroy|delete|del|close|clean.*|release|end|done|finish|final.*|term.*|exit|remove|pop",
    "Tst": r"set.*|put|store|update|assign",
    "Tgt": r"get.*|read.*|parse.*|load|decode|scan|next|find",
    "Tcp": r"copy|cpy|save|restore|swap|move",
    "Tts": r".*test.*|check|example|demo",
}
_TARGET_WORDS = {
    "Ter": r"err.*|status|fail.*|warn.*|invalid|overflow|eof|abort.*|ret|rc|info",
    "Tfl": r".*flags?|is|has|have|use.*|do|no|need.*|enabled?|valid|done|dirty|verbose|debug|force",
    "Tmd": r"state|mode|type|kind|tag|op|level|method|format",
    "Tct": r".*count.*|cnt|num.*|n|nb|nr|total|used|depth|iter.*",
    "Tln": r".*len|length|.*size|sz|width|height|cap.*|max.*|bits|bytes",
    "Tps": r"pos.*|off.*|idx|index|cur.*|ptr|start|end|top|line|last",
    "Tlk": r"next|prev|head|tail|first|left|right|parent|child.*|link|list",
    "Tbf": r".*buf.*|data|name|str.*|mem|table|tab|out.*",
    "Tcb": r"opaque|user.*|.*callback|cb|hook|handler|func|fn|ctx|context|reserved|pad.*|unused|extra",
}
_MAX_CALLERS = 8


def names(site: StoreSite) -> Features:
    of_function = _codes_of_function_name(site.store.location.function)
    of_target = _codes_of_target_name(source_name(site.store.pointer))
    return dict.fromkeys(of_function | of_target, True)


@lru_cache(maxsize=1 << 12)
def _codes_of_function_name(name: str) -> frozenset[str]:
    return _codes_of_words(name, _FUNCTION_WORDS)


@lru_cache(maxsize=1 << 12)
def _codes_of_target_name(name: str) -> frozenset[str]:
    return _codes_of_words(name, _TARGET_WORDS)


def _codes_of_words(name: str, patterns: dict[str, str]) -> frozenset[str]:
    codes = set()
    for word in _WORD.findall(name):
        for code, pattern in patterns.items():
            if re.fullmatch(pattern, word.lower()):
                codes.add(code)
    return frozenset(codes)


def function_features(call_graph: CallGraph, info: FunctionInfo, is_optimised: bool) -> Features:
    """They are the same for all its stores."""
    return {"Fop": is_optimised} | _callers(call_graph, info) | _signature(info) | _code(info) | _stores(info)


def _callers(call_graph: CallGraph, info: FunctionInfo) -> Features:
    sites = call_graph.call_sites[info]
    root = call_graph.sole_roots.get(info)
    codes_of_callers: set[str] = set()
    for site in sites[:_MAX_CALLERS]:
        codes_of_callers |= _codes_of_function_name(site.caller.function.name)
    return {
        "Fc0": not sites,
        "Fc2": len(sites) >= 2,
        "Fc5": len(sites) >= 5,
        "Flp": info in call_graph.called_in_loops,
        "Frc": info in call_graph.recursive,
        "F1m": root is not None and root.function.name == "main",
        "F1x": root is not None and root is not info,
        "Fci": "Tin" in codes_of_callers or "Tnw" in codes_of_callers,
        "Fcf": "Tfr" in codes_of_callers or "Trs" in codes_of_callers,
    }


def _signature(info: FunctionInfo) -> Features:
    function = info.function
    returned_types = set()
    for block in info.flow.returning_blocks:
        returned_types |= {value.type for value in block.terminator.operands}
    return {
        "Fex": not function.is_internal,
        "Fa0": not function.arguments,
        "Fa1": len(function.arguments) == 1,
        "Frp": "ptr" in returned_types,
    }


def _code(info: FunctionInfo) -> Features:
    block_count = len(info.flow.order)
    return {
        "Fal": any(map(allocates, info.calls)),
        "Ffr": any(map(deallocates, info.calls)),
        "Flf": not info.calls,
        "Fhl": bool(info.flow.innermost_loops),
        "Fsl": block_count == 1,
        "Fb8": block_count >= 8,
        "FbX": block_count >= 40,
        "FbH": block_count >= 200,
    }


def _stores(info: FunctionInfo) -> Features:
    store_count = len(info.stores)
    load_count = sum(len(loads) for loads in info.loads_by_address.values())
    of_zero = [store for store in info.stores if store.value.is_zero]
    of_constants = [store for store in info.stores if store.value.is_constant]
    return {
        "Fs4": store_count >= 4,
        "FsX": store_count >= 16,
        "FsH": store_count >= 64,
        "Fzm": 2 * len(of_zero) > store_count,
        "Fz4": 4 * len(of_zero) > store_count,
        "Fcm": 2 * len(of_constants) > store_count,
        "Fwo": 2 * load_count < store_count,
    }
