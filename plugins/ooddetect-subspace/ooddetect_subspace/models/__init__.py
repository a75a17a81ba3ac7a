"""Compact graph networks, each with one round of message passing."""

from ooddetect.errors import SettingsError
from ooddetect_subspace.models.alignn import ALIGNN
from ooddetect_subspace.models.cgcnn import CGCNN
from ooddetect_subspace.models.dimenet import DimeNetPlusPlus
from ooddetect_subspace.models.parts import Network

MODELS: dict[str, type[Network]] = {"cgcnn": CGCNN, "alignn": ALIGNN, "dimenet": DimeNetPlusPlus}


def model_called(name: str) -> type[Network]:
    if name not in MODELS:
        raise SettingsError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    return MODELS[name]
