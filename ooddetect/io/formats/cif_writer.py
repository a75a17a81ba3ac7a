"""A structure as a CIF block in P1."""

import re

import numpy as np

from ooddetect import ragged
from ooddetect.batch import StructureBatch
from ooddetect.elements import SYMBOLS


def cif_text(one: StructureBatch) -> str:
    """Return a batch of one structure as a data block named after its id."""
    lattice = one.lattices[0]
    lengths = np.linalg.norm(lattice, axis=1)
    cosines = (lattice @ lattice.T / np.outer(lengths, lengths))[[1, 0, 0], [2, 2, 1]]
    values = {
        **{f"_cell_length_{name}": length for name, length in zip("abc", lengths, strict=True)},
        **{
            f"_cell_angle_{name}": np.degrees(np.arccos(cosine))
            for name, cosine in zip(("alpha", "beta", "gamma"), cosines, strict=True)
        },
        "_diffrn_ambient_temperature": one.quantity("temperature_k")[0],
        "_diffrn_ambient_pressure": one.quantity("pressure_gpa")[0] * 1e6,  # kPa
    }
    # A CIF's axes are right-handed. Reversing all three of a left-handed cell avoids a mirror image.
    coords = one.frac_coords[ragged.owners(one.occupant_offsets)] * np.sign(np.linalg.det(lattice)) % 1
    atoms = zip(one.occupant_numbers, coords, one.occupancies, strict=True)
    lines = [
        "data_" + re.sub(r"[^!-~]", "_", one.ids[0] or "structure"),
        *(f"{tag} {value:.12g}" for tag, value in values.items() if not np.isnan(value)),
        "_symmetry_space_group_name_H-M 'P 1'",
        "loop_\n_symmetry_equiv_pos_as_xyz\n'x, y, z'",
        "loop_",
        *(f"_atom_site_{n}" for n in ("label", "type_symbol", "fract_x", "fract_y", "fract_z", "occupancy")),
        *(
            f"{SYMBOLS[number]}{index} {SYMBOLS[number]} {x:.12f} {y:.12f} {z:.12f} {share:.12g}"
            for index, (number, (x, y, z), share) in enumerate(atoms, start=1)
        ),
    ]
    return "\n".join(lines) + "\n\n"
