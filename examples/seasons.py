"""How the seasonal swing in carbon dioxide at Mauna Loa has grown."""

import matplotlib.pyplot as plt
import numpy as np

import bayesmooth as bsm

data = bsm.datasets.load("co2")
data["time"] = data["year"] + (data["month"] - 0.5) / 12
fit = bsm.fit(
    "co2 ~ s(time, k=40) + s(month, basis='cyclic', period=12, name='season')"
    " + ti(time, month, basis=('spline', 'cyclic'), period=(None, 12), k=(6, 8), name='change')",
    data,
    method="spline",
    correlation="ar1",
    time="time",
)
print(f"That the season has not changed: p = {fit.test(term='change').p_value:.1g}")

# The swing is the fall from May to October, with the trend held.
years = np.linspace(1959, 1998, 79)[1:-1]
swing = fit.contrast({"month": 5}, {"month": 10}, {"time": years})
print(swing.iloc[[0, -1]])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
fit.plot(ax=left, term="change")
right.fill_between(years, swing["lower"], swing["upper"], alpha=0.25)
right.plot(years, swing["estimate"])
right.set(xlabel="year", ylabel="May less October (ppm), with a 95% band")
figure.savefig("seasons.png", dpi=110)
