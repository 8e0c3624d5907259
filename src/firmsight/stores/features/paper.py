"""The eight categories of Gamatié and Wang's study, for a store p[i] = v."""

from firmsight.stores.dataflow.linear_forms import gep_indices, underlying_objects
from firmsight.stores.dataflow.slices import own_code
from firmsight.stores.dataflow.source_names import allocates
from firmsight.stores.features.site import Features, StoreSite
from firmsight.stores.ir.module import Value
from firmsight.stores.ir.syntax import is_aggregate_type, is_vector_type
from firmsight.stores.store import StoreKind

# By the code that the value has in a slice.
_LAST_OPERATIONS = {
    "ZER": "Ozr",
    "NUL": "Ozr",
    "INT": "Oin",
    "FTP": "Ofp",
    "GLB": "Ogl",
    "FUN": "Ofn",
    "ARG": "Oar",
    "LD": "Old",
    "CAL": "Oca",
    "CMP": "Ocm",
    "PHI": "Oph",
    "SEL": "Ose",
    "ADD": "Oad",
    "SUB": "Osb",
    "MUL": "Oml",
    "DIV": "Odv",
    "REM": "Orm",
    "SHF": "Osh",
    "BIT": "Obt",
    "GEP": "Ogp",
    "NEG": "Ong",
    "CST": "Ocv",
    "ALC": "Oal",
}
# By the opcode of the object.
_REGIONS = {"global": "Msc", "alloca": "Msk", "argument": "Mar", "load": "Mld", "call": "Mca", "inttoptr": "Mdv"}
# By the number of elements.
_STRIDES: dict[float, str] = {0: "Es0", 1: "Es1", 2: "Es2", 4: "Es4", 8: "Es8"}
_MAX_CONTAINERS = 16


def value_type(site: StoreSite) -> Features:
    if site.store.kind is not StoreKind.PLAIN:
        return {"Vby": True}
    return {_code_of_type(site.store.value.type): True}


def _code_of_type(ir_type: str) -> str:
    if ir_type.startswith("i"):
        return "Vin"
    if ir_type.startswith("ptr"):
        return "Vpt"
    if ir_type == "float":
        return "Vfp"
    if ir_type == "double":
        return "Vdb"
    if is_vector_type(ir_type):
        return "Vvc"
    if is_aggregate_type(ir_type):
        return "Vag"
    return "Vfx"


def value_size(site: StoreSite) -> Features:
    size = site.store.size
    if not size:
        return {"sz0": True}
    is_boolean = site.value.type == "i1"
    return {
        "sz1": size == 1 and is_boolean,
        "sz8": size == 1 and not is_boolean,
        "s16": size == 2,
        "s32": 2 < size <= 4,
        "szN": size > 4,
        "szX": size > 8,
    }


def value_slice(site: StoreSite) -> Features:
    features = dict.fromkeys(site.slices.codes(site.store.value), True)
    if site.store.kind is StoreKind.COPY:
        features["LD"] = True
    return features


def last_operation(site: StoreSite) -> Features:
    value = site.value
    code = _LAST_OPERATIONS.get(own_code(value, site.module), "Oot")
    increment = _constant_increment(value)
    return {
        code: True,
        "Oic": increment > 0,
        "Odc": increment < 0,
        "Ocs": site.store.kind is StoreKind.PLAIN and value is not site.store.value,
    }


def _constant_increment(value: Value) -> int:
    """0 unless the value is something plus or minus a constant."""
    if value.opcode not in ("add", "sub", "getelementptr"):
        return 0
    amount = value.operands[-1].integer or 0
    if value.opcode == "sub":
        return -amount
    if value.opcode == "getelementptr":
        is_address_of_member = len(value.operands) > 2 or value.operands[0].is_variable
        if is_address_of_member:
            return 0
    return amount


def pointee(site: StoreSite) -> Features:
    layout = site.module.layout
    containers = _container_types(site)
    has_member_tag = bool(site.module.metadata.member_tag(site.module.text_of(site.store.instruction)))
    is_in_struct = has_member_tag or any(layout.of(container).members for container in containers)
    is_in_vector = any(is_vector_type(container) and layout.of(container).element_type for container in containers)
    has_array_type = any(container.startswith("[") for container in containers)
    is_indexed = bool(site.address.terms) or (site.address.offset != 0 and not is_in_struct)
    is_in_array = has_array_type or is_indexed
    if is_in_struct or is_in_vector or is_in_array or site.store.kind is not StoreKind.PLAIN:
        return {"Pst": is_in_struct, "Pay": is_in_array, "Pvc": is_in_vector}
    lone_type = site.store.value.type
    return {
        "Pvc": lone_type.startswith("<"),
        "Pin": lone_type.startswith("i"),
        "Ppt": lone_type == "ptr",
        "Pfp": lone_type in ("float", "double"),
    }


def _container_types(site: StoreSite) -> list[str]:
    """Of the variable, and of all that is indexed on the way to the address."""
    containers = []
    variable_type = site.variable_type
    if variable_type is not None:
        containers.append(variable_type)
    pointer = site.store.pointer
    while pointer.opcode == "getelementptr" and len(containers) < _MAX_CONTAINERS:
        indices = gep_indices(pointer, site.module.layout)
        containers += [index.container for index in indices if index.container]
        pointer = pointer.operands[0]
    return containers


def region(site: StoreSite) -> Features:
    objects = set()
    for underlying in underlying_objects(site.address.base or site.store.pointer):
        objects.add(site.info.values.form(underlying).base or underlying)
    features = {"Mmx": len(objects) > 1}
    for target in objects:
        features[_code_of_region(target)] = True
    return features


def _code_of_region(target: Value) -> str:
    if allocates(target):
        return "Mhp"
    return _REGIONS.get(target.opcode, "Mld")


def place(site: StoreSite) -> Features:
    flow = site.info.flow
    block = site.block
    loop = site.loop
    depth = flow.loop_depth(block)
    nearest_condition = next(flow.conditions(block), None)
    return {
        "Smn": site.info.function.name == "main",
        "Sl0": depth == 0,
        "Sl1": depth == 1,
        "Sl2": depth == 2,
        "Sl3": depth >= 3,
        "Scm": flow.post_dominates(block, flow.entry),
        "Sen": block is flow.entry,
        "Sex": block.terminator.opcode == "ret",
        "Sit": loop is not None and all(flow.dominates(block, latch) for latch in loop.latches),
        "Ssw": nearest_condition is not None and nearest_condition.branch.opcode == "switch",
    }


def offset(site: StoreSite) -> Features:
    address = site.address
    is_constant = not address.terms
    features = {
        "Eze": is_constant and address.offset == 0,
        "Ecn": is_constant and address.offset != 0,
    }
    loop = site.loop
    if not loop:
        return features | {"Evr": not is_constant}
    stride = site.evolution.stride(address, loop)
    if not stride.is_affine:
        return features | {"Eir": True}
    if stride.step is None:
        return features | {"Eaf": True, "Esv": True}
    code = _STRIDES.get(abs(stride.step) / site.size, "EsN")
    return features | {code: True, "Eaf": stride.step != 0, "Esd": stride.step < 0}
