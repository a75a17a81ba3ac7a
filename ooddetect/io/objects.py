"""pymatgen and ASE objects."""

from collections.abc import Mapping
from typing import Any

from ooddetect.errors import InputError
from ooddetect.io.entry import NO_CELL, Entry, require_periodic
from ooddetect.io.tables import is_instance


def is_structure(value: object) -> bool:
    return (
        is_instance(value, "ase.atoms", "Atoms")
        or is_instance(value, "pymatgen.core.structure", "SiteCollection")
        or is_instance(getattr(value, "structure", None), "pymatgen.core.structure", "SiteCollection")
    )


def entry_from_object(value: Any) -> Entry:
    if not is_structure(value):
        raise InputError(
            f"it is a {type(value).__name__}, not a structure. Give a path, table, Structure or Atoms."
        )
    if is_instance(value, "ase.atoms", "Atoms"):
        return _from_atoms(value)
    structure = getattr(value, "structure", value)  # Computed entries and database documents hold one.
    if not hasattr(structure, "lattice"):
        raise InputError(NO_CELL)
    require_periodic(structure.lattice.matrix, structure.lattice.pbc)
    sites = ([(species.symbol, share) for species, share in site.species.items()] for site in structure)
    entry = Entry.from_sites(structure.lattice.matrix, sites, structure.frac_coords)
    entry.columns = dict(structure.properties)
    for name in "material_id", "entry_id", "energy":
        if (stated := getattr(value, name, None)) is not None:
            entry.columns[name] = stated
    return entry


def entry_from_kinds(lattice: Any, positions: Any, kinds: Any, occupancy: Mapping[Any, Any]) -> Entry:
    """Build an entry from ASE's record of disorder: a kind for each site, and the shares in each kind."""
    shares = {str(kind): held.items() for kind, held in occupancy.items()}
    return Entry.from_sites(lattice, [shares[str(kind)] for kind in kinds], positions, cartesian=True)


def _from_atoms(atoms: Any) -> Entry:
    cell, columns = atoms.cell.array.copy(), dict(atoms.info)
    require_periodic(cell, atoms.pbc)
    positions = atoms.get_positions()  # Copies, since a simulation may go on to move these atoms.
    occupancy = columns.pop("occupancy", None)
    # ASE keeps this record when atoms are substituted later, so it counts only where it shows disorder.
    if isinstance(occupancy, Mapping) and any(list(held.values()) != [1] for held in occupancy.values()):
        kinds = atoms.arrays.get("spacegroup_kinds", atoms.get_tags())
        entry = entry_from_kinds(cell, positions, kinds, occupancy)
        shown = {int(kind): symbol for kind, symbol in zip(kinds, atoms.symbols, strict=True)}
        if any(shown.get(int(kind)) not in (None, *held) for kind, held in occupancy.items()):
            raise InputError("its atoms disagree with info['occupancy']. Update that record, or remove it.")
    else:
        shares = atoms.get_array("occupancy") if atoms.has("occupancy") else None
        entry = Entry(cell, atoms.get_atomic_numbers(), positions, shares, cartesian=True)
    if (energy := getattr(atoms.calc, "results", {}).get("energy")) is not None:
        columns.setdefault("energy", energy)
    entry.columns = columns
    return entry
