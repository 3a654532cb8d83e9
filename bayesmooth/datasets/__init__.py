"""Example data. ``CREDITS.md`` in this folder gives each set's source and licence."""

from importlib.resources import files

import pandas as pd

from bayesmooth.inputs import checks

DESCRIPTIONS = {
    "faithful": "Old Faithful: minutes of each eruption, and of the wait that follows.",
    "mcycle": "Head acceleration (g) by time (ms) in a simulated motorcycle crash.",
    "exa": "Simulated: flat, then oscillating. m is the true curve.",
    "exb": "Simulated: flat, with two outliers. m is the true curve.",
    "chickweight": "Weight (g) by day of 50 chicks on four diets.",
    "sleepstudy": "Reaction time (ms) of 18 subjects by day of sleep deprivation.",
    "pixel": "CT pixel intensity by day, on each side of 10 dogs.",
    "nottem": "Monthly air temperature (°F) at Nottingham, 1920 to 1939.",
    "lakehuron": "The yearly level (ft) of Lake Huron, 1875 to 1972.",
    "co2": "Monthly carbon dioxide (ppm) at Mauna Loa, 1959 to 1997.",
    "theoph": "Theophylline (mg/L) in 12 subjects, by hours since an oral dose.",
    "dnase": "Optical density by concentration (ng/mL), in 11 runs of an assay.",
    "gagurine": "Glycosaminoglycans in the urine of 314 children, by age in years.",
    "ldeaths": "Monthly deaths from lung diseases in the UK, 1974 to 1979.",
    "aids": "AIDS diagnoses in Australia in each quarter, 1982 to mid-1991, as known in 1992.",
    "dbbmi": "Body mass index of 7,294 Dutch boys, by age in years.",
    "topo": "Height (ft) at 52 places in a square of 310 ft; x and y are in units of 50 ft.",
}
DATES = {"aids": ["quarter"]}


def load(name: str) -> pd.DataFrame:
    """Return a bundled data set.

    Parameters
    ----------
    name
        A key of ``DESCRIPTIONS``, which says what each set holds.

    Returns
    -------
    pandas.DataFrame
        A new copy of the data.

    Examples
    --------
    >>> bsm.datasets.load("faithful").shape
    (272, 2)
    """
    checks.choice("data set", name, DESCRIPTIONS)
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        data = pd.read_csv(file, parse_dates=DATES.get(name))
    data.attrs["description"] = DESCRIPTIONS[name]
    return data
