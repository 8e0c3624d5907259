"""The function that holds the store: how it is called, what else it does, and what things are called."""

import re
from functools import lru_cache

from firmsight.stores.dataflow.body import Body
from firmsight.stores.dataflow.calls import CallGraph
from firmsight.stores.dataflow.names import allocates, name_of, releases
from firmsight.stores.features.site import Facts, Site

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


def names(site: Site) -> Facts:
    of_function = _codes_of(site.store.location.function, is_function=True)
    of_target = _codes_of(name_of(site.store.pointer), is_function=False)
    return dict.fromkeys(of_function | of_target, True)


def function_facts(graph: CallGraph, body: Body) -> Facts:
    """They are the same for all its stores."""
    callers, root, stores = graph.callers[body], graph.roots.get(body), body.stores
    zeros = sum(store.value.is_zero for store in stores)
    constants = sum(store.value.is_constant for store in stores)
    named = {code for site in callers[:8] for code in _codes_of(site.body.function.name, is_function=True)}
    return {
        "Fex": not body.function.is_internal,
        "Fc0": not callers,
        "Fc2": len(callers) >= 2,
        "Fc5": len(callers) >= 5,
        "Flp": body in graph.in_loops,
        "Frc": body in graph.recursive,
        "F1m": root and root.function.name == "main",
        "F1x": root and root is not body,
        "Fci": named & {"Tin", "Tnw"},
        "Fcf": named & {"Tfr", "Trs"},
        "Fal": any(map(allocates, body.calls)),
        "Ffr": any(map(releases, body.calls)),
        "Flf": not body.calls,
        "Fhl": body.flow.loops,
        "Fsl": len(body.flow.order) == 1,
        "Fb8": len(body.flow.order) >= 8,
        "FbX": len(body.flow.order) >= 40,
        "FbH": len(body.flow.order) >= 200,
        "Fs4": len(stores) >= 4,
        "FsX": len(stores) >= 16,
        "FsH": len(stores) >= 64,
        "Fzm": 2 * zeros > len(stores),
        "Fz4": 4 * zeros > len(stores),
        "Fcm": 2 * constants > len(stores),
        "Fwo": sum(map(len, body.loads.values())) < len(stores) / 2,
        "Fa0": not body.function.arguments,
        "Fa1": len(body.function.arguments) == 1,
        "Frp": any(value.type == "ptr" for end in body.flow.returns for value in end.instructions[-1].operands),
    }


@lru_cache(maxsize=1 << 12)
def _codes_of(name: str, is_function: bool) -> frozenset[str]:
    patterns = _FUNCTION_WORDS if is_function else _TARGET_WORDS
    words = map(str.lower, _WORD.findall(name))
    return frozenset(code for word in words for code, pattern in patterns.items() if re.fullmatch(pattern, word))
