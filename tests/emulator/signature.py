"""Checks arguments against a kernel's parameters, which CuPy does not, and turns them into bytes."""

import numpy as np

from tests.emulator.device_array import DeviceArray


class Arguments:
    """A parameter's type is as native/signature.h describes it: a number, a pointer or a struct."""

    def __init__(self, card, kernel_name, parameters, values):
        if len(values) != len(parameters):
            raise TypeError(f"{kernel_name} takes {len(parameters)} arguments, not {len(values)}")
        self._card = card
        self.arrays = set()  # (address, bytes, writable) of all that the kernel may touch
        self.values = [
            self._checked(f"argument {position} of {kernel_name}", parameter, value)
            for position, (parameter, value) in enumerate(zip(parameters, values, strict=True))
        ]

    def _checked(self, what, parameter, value):
        if "target" in parameter:
            return np.array(self._address(what, parameter, value), np.uint64)
        if value is None or isinstance(value, DeviceArray) or np.size(value) != 1:
            raise TypeError(f"{what} is passed by value, but got {type(value).__name__}")
        value = np.array(value).reshape(())  # as in CuPy, a Python number has 64 bits
        self._check_value(what, parameter, value)
        return value

    def _address(self, what, pointer, array):
        if isinstance(array, np.uint64) and array == 0:  # not None, which some releases of CuPy pass as garbage
            return 0
        if not isinstance(array, DeviceArray):
            raise TypeError(f"{what} must be a device array, not {type(array).__name__}")
        if not array.flags.c_contiguous:
            raise TypeError(f"{what} is strided, and a kernel ignores strides")
        dtype = array.allocation.record or array.dtype
        self._admit(what, pointer, array.data.ptr, {dtype: array.nbytes})
        if dtype.names:
            self._check_members(what, pointer["target"], array.values.view(dtype))
        return array.data.ptr

    def _admit(self, what, pointer, address, extents):
        sizes = [n_bytes for dtype, n_bytes in extents.items() if _fits(pointer["target"], dtype)]
        if not sizes:
            raise TypeError(f"{what} points to {_name(pointer['target'])}, not {', '.join(map(str, extents))}")
        self.arrays.add((address, max(sizes), pointer["writable"]))

    def _check_value(self, what, parameter, value):
        if not _fits(parameter, value.dtype):
            raise TypeError(f"{what} is {_name(parameter)}, not {value.dtype}")
        self._check_members(what, parameter, value)

    def _check_members(self, what, struct, values):
        """Of one struct or a table of them. The kernel may touch whatever they point to."""
        for member in struct.get("members", ()):
            inner, described = f"{member['name']} in {what}", member["type"]
            if "target" not in described:
                self._check_members(inner, described, values[member["name"]])
                continue
            for address in set(values[member["name"]].ravel().tolist()) - {0}:
                allocation = self._card.pointers.get(address)
                if allocation is None:
                    raise TypeError(f"{inner} is not the address of a live device array")
                self._admit(inner, described, address, allocation.extents[address])


def _fits(described, dtype):
    if described is None:  # void
        return True
    if "target" in described:
        return dtype == np.uint64
    if "dtype" in described:
        return dtype == np.dtype(described["dtype"])
    if dtype.names is None:
        return False
    members = described["members"]
    return (
        dtype.itemsize == described["bytes"]
        and [(name, dtype.fields[name][1]) for name in dtype.names] == [(m["name"], m["offset"]) for m in members]
        and all(_fits(member["type"], dtype[member["name"]]) for member in members)
    )


def _name(described):
    if described is None:
        return "void"
    if "target" in described:
        return f"{_name(described['target'])}*"
    if "dtype" in described:
        return str(np.dtype(described["dtype"]))
    return "{" + "; ".join(f"{_name(member['type'])} {member['name']}" for member in described["members"]) + "}"
