# Writes families.json next to this file, and its data to ../data.  Usage: Rscript make_families.R
suppressPackageStartupMessages({library(mgcv); library(lme4); library(jsonlite)})
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
if (length(script)) setwd(dirname(script))

data <- list(
  Pima = MASS::Pima.tr[c("type", "glu", "bmi", "age")],
  menarche = MASS::menarche,
  discoveries = data.frame(year = 1860:1959, count = as.numeric(discoveries)),
  Seatbelts = data.frame(month = 1:192, Seatbelts[, c("VanKilled", "DriversKilled", "kms")]),
  swiss = data.frame(share = swiss$Agriculture / 100, Examination = swiss$Examination),
  teengamb = faraway::teengamb[c("gamble", "income")],
  cbpp = cbpp,
  epil = MASS::epil[c("y", "lbase", "trt", "subject")],
  bacteria = MASS::bacteria[c("y", "trt", "week", "ID")]
)
for (name in names(data)) write.csv(data[[name]], sprintf("../data/%s.csv", name), row.names = FALSE, quote = FALSE)
read <- function(name) na.omit(read.csv(sprintf("../data/%s.csv", name), stringsAsFactors = TRUE))

# scalePenalty = FALSE makes mgcv's sp equal to lam in the units of x.
control <- gam.control(scalePenalty = FALSE, epsilon = 1e-10, newton = list(conv.tol = 1e-8))
curve <- function(id, name, x, y, family, options, left = y, right = "", dispersion = function(g) NULL) {
  d <- read(name)
  knots <- seq(min(d[[x]]), max(d[[x]]), length.out = 10)
  step <- knots[2] - knots[1]
  padded <- setNames(list(c(knots[1] - step * 3:1, knots, knots[10] + step * 1:3)), x)
  formula <- as.formula(sprintf("%s ~ s(%s, bs = 'bs', k = 12, m = c(3, 2)) %s", left, x, right))
  g <- gam(formula, family, d, knots = padded, method = "REML", control = control)
  at <- setNames(data.frame(seq(knots[1], knots[10], length.out = 15)), x)
  p <- predict(g, cbind(at, kms = 1), se.fit = TRUE)
  list(id = id, data = name, formula = sprintf("%s ~ s(%s)", y, x), options = c(options, list(knots = knots)),
       at = at[[1]], estimate = c(p$fit), se = c(p$se.fit), edf = sum(g$edf), lam = unname(g$sp),
       dispersions = I(as.numeric(dispersion(g))))
}
groups <- function(id, name, ours, theirs, family, options, nAGQ = 1) {
  g <- glmer(theirs, read(name), family, nAGQ = nAGQ)
  list(id = id, data = name, formula = ours, options = options, beta = unname(fixef(g)),
       se = unname(sqrt(diag(as.matrix(vcov(g))))), sd = unname(sqrt(c(VarCorr(g)[[1]]))),
       groups = unname(ngrps(g)))
}
theta <- function(g) g$family$getTheta(TRUE)
grown <- "cbind(Menarche, Total - Menarche)"
cases <- list(
  curves = list(
    curve("logit", "Pima", "age", "type", binomial(), list(family = "binomial")),
    curve("trials", "menarche", "Age", "Menarche", binomial(), list(trials = "Total"), grown),
    curve("probit", "Pima", "age", "type", binomial("probit"), list(link = "probit")),
    curve("cloglog", "Pima", "bmi", "type", binomial("cloglog"), list(link = "cloglog")),
    curve("poisson", "discoveries", "year", "count", poisson(), list(family = "poisson")),
    curve("exposure", "Seatbelts", "month", "VanKilled", poisson(),
          list(family = "poisson", exposure = "kms"), right = "+ offset(log(kms))"),
    curve("negbin", "Seatbelts", "month", "DriversKilled", nb(), list(family = "negbin"), dispersion = theta),
    curve("gamma", "airquality", "Temp", "Ozone", Gamma("log"), list(family = "gamma"),
          dispersion = function(g) g$sig2),
    curve("beta", "swiss", "Examination", "share", betar(), list(family = "beta"), dispersion = theta),
    curve("tweedie", "teengamb", "income", "gamble", tw(), list(family = "tweedie"),
          dispersion = function(g) c(g$sig2, theta(g))),
    curve("log link", "airquality", "Wind", "Ozone", gaussian("log"), list(family = "gaussian", link = "log"),
          dispersion = function(g) sqrt(g$sig2)),
    curve("censored", "airquality", "Temp", "np.maximum(Ozone, 15)", cnorm(), list(family = "gaussian"),
          "cbind(pmax(Ozone, 15), ifelse(Ozone <= 15, -Inf, Ozone))", dispersion = theta)
  ),
  groups = list(
    groups("cbpp", "cbpp", "incidence ~ C(period) + re(herd)",
           cbind(incidence, size - incidence) ~ factor(period) + (1 | herd), binomial, list(trials = "size")),
    groups("epil", "epil", "y ~ trt + lbase + re(subject)", y ~ trt + lbase + (1 | subject), poisson,
           list(family = "poisson")),
    groups("bacteria", "bacteria", "y ~ trt + week + re(ID)", y ~ trt + week + (1 | ID), binomial,
           list(family = "binomial"), nAGQ = 25)
  )
)
write_json(cases, "families.json", auto_unbox = TRUE, digits = 10)
