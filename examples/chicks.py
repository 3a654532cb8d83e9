"""Compare four diets on chicks that were weighed again and again, and predict a new chick."""

import matplotlib.pyplot as plt

import bayesmooth as bsm

data = bsm.datasets.load("chickweight")
# The chicks' curves fan out, so their smoothest bend is let correlate with the slope.
fit = bsm.fit("weight ~ s(time, by=diet) + s(time, group=chick, correlated=1)", data)
print(fit.summary())

at = {"time": [10, 21], "diet": "d3", "chick": "new"}
print(fit.band(at, kind="prediction", new_groups=True))

figure, (curves, contrast) = plt.subplots(1, 2, figsize=(11, 4.3), layout="constrained")
fit.plot(ax=curves)
fit.plot("contrast", contrast, a={"diet": "d3"}, b={"diet": "d1"})
figure.savefig("chicks.png", dpi=110)
fit.plot("groups", most=12)[0].figure.savefig("each_chick.png", dpi=110)
