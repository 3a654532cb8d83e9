# Writes goodness.json: mgcv's deviance explained and AIC, for models that bayesmooth can state exactly.
# Run it from the root of the repository: Rscript tests/reference/make_goodness.R
suppressMessages({library(mgcv); library(jsonlite)})

one <- function(file, y, xs, family, theirs, count = 10, extra = "") {
  d <- na.omit(read.csv(file))
  if (is.character(d[[y]])) d[[y]] <- as.numeric(factor(d[[y]])) - 1
  breaks <- lapply(d[xs], function(x) seq(min(x), max(x), length.out = count))
  knots <- lapply(breaks, function(b) c(b[1] - (3:1) * diff(b)[1], b, b[count] + (1:3) * diff(b)[1]))
  terms <- paste(sprintf("s(%s, bs = 'bs', m = c(3, 2), k = %d)", xs, count + 2), collapse = " + ")
  fit <- gam(as.formula(paste(y, "~", terms, extra)), theirs, d, method = "REML", knots = knots)
  list(file = file, y = y, breaks = breaks, family = family, extra = extra,
       r2 = summary(fit)$dev.expl, aic = AIC(fit))
}

cases <- list(
  one("bayesmooth/datasets/faithful.csv", "waiting", "eruptions", "gaussian", gaussian()),
  one("bayesmooth/datasets/mcycle.csv", "accel", "times", "gaussian", gaussian(), 25),
  one("bayesmooth/datasets/chickweight.csv", "weight", "time", "gaussian", gaussian(), 6, "+ diet"),
  one("tests/data/airquality.csv", "Ozone", c("Wind", "Temp"), "gaussian", gaussian()),
  one("bayesmooth/datasets/ldeaths.csv", "deaths", "month", "poisson", poisson(), 8),
  one("bayesmooth/datasets/ldeaths.csv", "deaths", "month", "negbin", nb(), 8),
  one("bayesmooth/datasets/gagurine.csv", "gag", "age", "gamma", Gamma("log")),
  one("tests/data/Pima.csv", "type", c("glu", "age"), "binomial", binomial())
)
writeLines(toJSON(cases, auto_unbox = TRUE, digits = 12, pretty = TRUE), "tests/reference/goodness.json")
