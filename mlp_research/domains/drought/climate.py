"""A station's climate as a few numbers, by which a pooled model tells unlike places apart."""

import numpy as np

from mlp_research.analysis.metrics import Array

CLIMATE = "climate_"  # Begins the name of each column.


def climate_columns(
    rain: Array, rain_spread: Array, pet: Array, unseen: Array, pet_weight: Array
) -> dict[str, Array]:
    """For each forecast, the climate of its `unseen` months and that of the whole year.

    The first three hold the normals of each calendar month, and `unseen` has shape (n, n_months).
    `pet_weight` is how far PET moves the water of those months.
    """
    ahead = rain[unseen % 12].mean(axis=1)
    usual = max(rain.mean(), 1e-6)
    columns = {
        "rain_ahead": np.log1p(ahead),
        "pet_ahead": np.log1p(np.maximum(pet[unseen % 12].mean(axis=1), 0)),
        "rain_variation_ahead": rain_spread[unseen % 12].mean(axis=1) / (ahead + 1),
        "pet_weight_ahead": pet_weight,
        "wet_season_ahead": ahead / usual,
        "rain": np.log1p(rain.mean()),
        "pet": np.log1p(max(pet.mean(), 0)),
        "rain_variation": rain_spread.mean() / usual,
        "pet_seasonality": pet.std() / max(pet.mean(), 1e-6),
    }
    # When the rain falls: in one season or in two, and in which.
    for cycles, wave in enumerate(np.fft.rfft(rain)[1:3] / (12 * usual), start=1):
        columns |= {f"rain_cos_{cycles}": wave.real, f"rain_sin_{cycles}": -wave.imag}
    return {CLIMATE + name: np.broadcast_to(v, len(unseen)) for name, v in columns.items()}
