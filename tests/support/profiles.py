"""Colour profiles, written out here so that none has to be shipped."""

import struct

import numpy as np

D50 = (0.9642, 1.0, 0.8249)


def _xyz(values):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))


def _gamma(value):
    return b"curv\0\0\0\0" + struct.pack(">IH2x", 1, round(value * 256))


def _profile(kind, space, tags):
    tags = {b"wtpt": _xyz(D50), **tags}
    table, data, start = b"", b"", 132 + 12 * len(tags)
    for name, body in tags.items():
        table, data = table + name + struct.pack(">II", start + len(data), len(body)), data + body
    head = struct.pack(">I4xI4s4s4s12x4s28x", start + len(data), 0x02100000, kind, space, b"XYZ ", b"acsp")
    return (head + _xyz(D50)[8:]).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data


def _inks():
    """A table from each of the 16 mixtures of whole inks to XYZ, where each ink takes away some of the light."""
    kept = np.array([[0.15, 0.23, 0.6], [0.33, 0.17, 0.2], [0.7, 0.75, 0.1], [0.02] * 3])
    mixtures = np.array([np.prod(kept[np.flatnonzero(inks)], axis=0) * D50 for inks in np.ndindex(2, 2, 2, 2)])
    head = b"mft2\0\0\0\0\4\3\2\0" + (np.eye(3) * 65536).astype(">i4").tobytes() + struct.pack(">HH", 2, 2)
    return head + b"\0\0\xff\xff" * 4 + (mixtures * 32768).astype(">u2").tobytes() + b"\0\0\xff\xff" * 3


_PRIMARIES = {b"rXYZ": (0.7977, 0.288, 0), b"gXYZ": (0.1352, 0.7119, 0), b"bXYZ": (0.0313, 0.0001, 0.8249)}
_CURVES = dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), _gamma(1.8))
PROPHOTO = _profile(b"mntr", b"RGB ", {name: _xyz(values) for name, values in _PRIMARIES.items()} | _CURVES)
LINEAR_GREY = _profile(b"mntr", b"GRAY", {b"kTRC": _gamma(1)})
PRESS = _profile(b"prtr", b"CMYK", {b"A2B0": _inks()})
