"""The paper's eight categories, for a store p[i] = v."""

from firmsight.stores.dataflow.forms import roots, steps
from firmsight.stores.dataflow.names import allocates
from firmsight.stores.dataflow.slices import kind_of
from firmsight.stores.features.site import Facts, Site
from firmsight.stores.store import Kind

_LAST_OPERATIONS = {
    **{"ZER": "Ozr", "NUL": "Ozr", "INT": "Oin", "FTP": "Ofp", "GLB": "Ogl", "FUN": "Ofn", "ARG": "Oar", "LD": "Old"},
    **{"CAL": "Oca", "CMP": "Ocm", "PHI": "Oph", "SEL": "Ose", "ADD": "Oad", "SUB": "Osb", "MUL": "Oml", "DIV": "Odv"},
    **{"REM": "Orm", "SHF": "Osh", "BIT": "Obt", "GEP": "Ogp", "NEG": "Ong", "CST": "Ocv", "ALC": "Oal"},
}
_REGIONS = {"global": "Msc", "alloca": "Msk", "argument": "Mar", "load": "Mld", "call": "Mca", "inttoptr": "Mdv"}


def value_type(site: Site) -> Facts:
    kind = site.store.value.type
    if site.store.kind is not Kind.PLAIN:
        return {"Vby": True}
    if kind[0] in "%[{<":
        return {"Vvc" if kind[0] == "<" and kind[1] != "{" else "Vag": True}
    return {{"flo": "Vfp", "dou": "Vdb", "ptr": "Vpt"}.get(kind[:3], "Vin" if kind[0] == "i" else "Vfx"): True}


def value_size(site: Site) -> Facts:
    size = site.store.size
    if not size:
        return {"sz0": True}
    if size == 1:
        return {"sz1" if site.value.type == "i1" else "sz8": True}
    return {"s16": size == 2, "s32": 2 < size <= 4, "szN": size > 4, "szX": size > 8}


def value_slice(site: Site) -> Facts:
    return {"LD": site.store.kind is Kind.COPY} | dict.fromkeys(site.slices.codes(site.store.value), True)


def last_operation(site: Site) -> Facts:
    value = site.value
    amount = value.operands[-1].integer if value.op in ("add", "sub", "getelementptr") else None
    if value.op == "getelementptr" and (len(value.operands) > 2 or value.operands[0].op in ("global", "alloca")):
        amount = None  # the address of a member
    change = (amount or 0) * (-1 if value.op == "sub" else 1)
    return {
        _LAST_OPERATIONS.get(kind_of(value, site.module), "Oot"): True,
        "Oic": change > 0,
        "Odc": change < 0,
        "Ocs": site.store.kind is Kind.PLAIN and value is not site.store.value,
    }


def pointee(site: Site) -> Facts:
    layout, pointer, base = site.module.layout, site.store.pointer, site.address.base
    containers = [base.detail] if base and base.op in ("global", "alloca") else []
    while pointer.op == "getelementptr" and len(containers) < 16:
        containers += [step.container for step in steps(pointer, layout) if step.container]
        pointer = pointer.operands[0]
    shapes = [(kind[:1], layout.shape(kind)) for kind in containers]
    is_member = site.module.metadata.member(site.module.lines[site.store.instruction.position])
    in_struct = is_member or any(shape.members for _, shape in shapes)
    in_vector = any(first == "<" and shape.element for first, shape in shapes)
    in_array = site.address.terms or any(first == "[" for first, _ in shapes) or (site.address.offset and not in_struct)
    kind = "" if in_struct or in_vector or in_array or site.store.kind is not Kind.PLAIN else site.store.value.type
    return {
        "Pst": in_struct,
        "Pay": in_array,
        "Pvc": in_vector or kind.startswith("<"),
        "Pin": kind.startswith("i"),
        "Ppt": kind == "ptr",
        "Pfp": kind in ("float", "double"),
    }


def region(site: Site) -> Facts:
    forms = site.body.forms
    origins = {forms.of(root).base or root for root in roots(site.address.base or site.store.pointer)}
    codes = {"Mhp" if allocates(origin) else _REGIONS.get(origin.op, "Mld") for origin in origins}
    return dict.fromkeys(codes, True) | {"Mmx": len(origins) > 1}


def place(site: Site) -> Facts:
    flow, block, loop = site.body.flow, site.block, site.loop
    nearest = next(flow.conditions(block), None)
    return {
        "Smn": site.body.function.name == "main",
        f"Sl{min(flow.depth(block), 3)}": True,
        "Scm": flow.post_dominates(block, flow.entry),
        "Sen": block is flow.entry,
        "Sex": block.instructions[-1].op == "ret",
        "Sit": loop and all(flow.dominates(block, latch) for latch in loop.latches),
        "Ssw": nearest and nearest[0].op == "switch",
    }


def offset(site: Site) -> Facts:
    address = site.address
    facts: Facts = {"Eze": not address.terms and not address.offset, "Ecn": not address.terms and address.offset}
    if not site.loop:
        return facts | {"Evr": address.terms}
    stride = site.strides.of(address, site.loop)
    if not stride.is_affine:
        return facts | {"Eir": True}
    if stride.step is None:
        return facts | {"Eaf": True, "Esv": True}
    elements = abs(stride.step) / site.size
    code = f"Es{elements:.0f}" if elements in (0, 1, 2, 4, 8) else "EsN"
    return facts | {code: True, "Eaf": stride.step, "Esd": stride.step < 0}
