"""Trend plus season in the weekly Mauna Loa CO₂ record, and how fast the trend grows."""

import matplotlib.pyplot as plt
from statsmodels.datasets import co2

import bayesmooth as bsm

data = co2.load_pandas().data.rename_axis("date").reset_index()
fit = bsm.fit(
    "co2 ~ s(date, k=25, name='trend') + s(date, basis='cyclic', period=365.25, name='season')",
    data,
)
print(fit.summary())

figure, (level, season, growth) = plt.subplots(3, figsize=(8, 9), layout="constrained")
fit.plot(ax=level)
fit.plot(ax=season, term="season")

rate = fit.band(term="trend", derivative=1, kind="simultaneous")
rate[["estimate", "lower", "upper"]] *= 365.25  # a derivative along dates is per day
growth.fill_between(rate["date"], rate["lower"], rate["upper"], alpha=0.25)
growth.plot(rate["date"], rate["estimate"])
growth.set(xlabel="date", ylabel="growth (ppm a year)")
growth.set_title("95% simultaneous credible band", loc="right", fontsize="small")
figure.savefig("co2.png", dpi=110)
