"""A training set's own page."""

from itertools import islice

from ooddetect.profile.profile import Profile
from ooddetect.report import charts
from ooddetect.report.rendering import Destination, render

SHOWN_BARS = 10


def write_profile_page(profile: Profile, path: Destination) -> None:
    """Write the training distribution and every boundary as one HTML page that works offline."""
    info, training = profile.info(), profile.training
    learned = {name: detector["training"] for name, detector in info["detectors"].items()}
    elements = learned.get("composition", {}).get("elements", {})
    ranked = {
        name: charts.ranked_bars(dict(islice(counts.items(), SHOWN_BARS)), "structures")
        for name in ("space groups", "commonest prototypes")
        if (counts := learned.get("structure", {}).get(name))
    }
    crystals = training[training.has_geometry]
    quantities = {
        "atoms in the cell": crystals.site_counts,
        "volume per atom (Å³)": crystals.volumes / crystals.site_counts,
    }
    for column in filter(None, (profile.about["target"], "temperature_k", "pressure_gpa")):
        if training.states(column).any():
            quantities[column] = training.quantity(column)
    if "knn" in profile.detectors:
        quantities["descriptor distance to the other entries"] = profile.detectors["knn"].state["held_out"]
    render(
        "profile.html",
        path,
        title=f"Training set of {profile.size:,} structures",
        info=info,
        elements=elements and charts.element_counts(elements, "structures"),
        ranked=ranked,
        histograms=[charts.histogram(values, name) for name, values in quantities.items() if len(values)],
    )
